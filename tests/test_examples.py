import ast
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name):
    with torch.random.fork_rng(devices=[]):
        return runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_own_loop(capsys):
    run("own_loop.py")
    assert float(capsys.readouterr().out.split()[-1]) > 0.9


def test_data_loader(capsys):
    run("data_loader.py")
    assert capsys.readouterr().out == "32 different images out of 32\n"


def test_volume(capsys):
    names = run("volume.py")
    assert names["augmented"].shape == names["volumes"].shape
    assert len(set(capsys.readouterr().out.splitlines())) == 4


def test_notebook():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    names, pages = {}, []
    for cell in json.loads((EXAMPLES / "notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            code = ast.parse("".join(cell["source"]))
            last = code.body.pop().value if isinstance(code.body[-1], ast.Expr) else None
            exec(ast.unparse(code), names)
            pages += [formatter.format(eval(ast.unparse(last), names))[0]["text/html"]] if last else []
    scan, training, audit, table = pages
    assert "data:image/" in scan and "Trained with erm" in training and "<table" in table
    assert "data:image/" in audit and names["result"].to_dict()["reliance"]["border"]["flagged"]


NETWORKS = """
import torch

class Reads(torch.nn.Module):
    def __init__(self, evidence):
        super().__init__()
        self.evidence = evidence

    def forward(self, x):
        return 20 * self.evidence(x.mean(1))[:, None] * torch.tensor([-1, 1])

def shape():
    return Reads(lambda x: x[:, 8:16, 10:22].mean((1, 2)) - x[:, 16:24, 10:22].mean((1, 2)))

frame = lambda: Reads(lambda x: x[:, 0].mean(1) - 0.5)
constant = lambda: Reads(lambda x: 0 * x[:, 0, 0])
"""
ROWS = np.arange(400)
LABELS, UNRELATED, AT_SMALL_SITE = ROWS % 2, ROWS // 2 % 2, ROWS < 6


@pytest.mark.parametrize(
    ("network", "upper", "frames", "labels", "status"),
    [
        ("shape", LABELS, UNRELATED, LABELS, 0),
        ("frame", LABELS, LABELS, LABELS, 3),
        ("shape", LABELS, 0 * LABELS, LABELS, 0),
        ("shape", LABELS[:8], UNRELATED[:8], LABELS[:8], 3),
        ("constant", AT_SMALL_SITE, UNRELATED, AT_SMALL_SITE, 3),
        ("shape", LABELS ^ AT_SMALL_SITE, UNRELATED, LABELS, 3),
    ],
    ids=["honest", "reads the border", "no border to test", "few images", "rare class", "small site"],
)
def test_ci_gate(tmp_path, monkeypatch, network, upper, frames, labels, status):
    random, (y, x) = np.random.default_rng(0), np.mgrid[:32, :32]
    blobs = np.exp(-((y - np.where(upper, 12, 19)[:, None, None]) ** 2 + (x - 15.5) ** 2) / 40)  # above or below
    scenes = random.normal(40, 9, (len(labels), 32, 32, 3)) + random.uniform(0, 60, (len(labels), 1, 1, 3))
    images = np.zeros((len(labels), 32, 32, 3)) + 10 + 240 * frames[:, None, None, None]
    images[:, 4:-4, 4:-4] = (scenes + 100 * blobs[..., None])[:, 4:-4, 4:-4]
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", images=images.astype(np.uint8), labels=1 * labels, site=1 * AT_SMALL_SITE[: len(labels)])
    monkeypatch.delenv("SKINDEEP_TEACHER")  # the default one is not loaded for images this small
    Path("net.py").write_text(NETWORKS)
    monkeypatch.setattr(sys, "argv", ["", f"net.py:{network}", "a.npz#label=labels", "audit", "site"])
    with pytest.raises(SystemExit) as stop:
        run("ci_gate.py")
    assert stop.value.code == status and Path("audit/report.html").is_file()


def test_segmentation(capsys):
    pytest.importorskip("monai")
    run("segmentation.py")
    plain, augmented = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert plain < 0.3 and augmented > 0.8
