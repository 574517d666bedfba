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
    def __init__(self, rows, columns, gain=20):
        super().__init__()
        self.rows, self.columns, self.gain = rows, columns, gain

    def forward(self, x):
        return self.gain * (x[:, :, self.rows, self.columns].mean((1, 2, 3))[:, None] - 0.5) * torch.tensor([-1, 1])

middle = lambda: Reads(slice(6, 10), slice(6, 10))
frame = lambda: Reads(slice(1), slice(None))
constant = lambda: Reads(slice(1), slice(None), 0)
"""
ROWS = np.arange(400)
LABELS, UNRELATED, AT_SMALL_SITE = ROWS % 2, ROWS // 2 % 2, ROWS < 6


@pytest.mark.parametrize(
    ("network", "middles", "frames", "labels", "status"),
    [
        ("middle", LABELS, UNRELATED, LABELS, 0),
        ("frame", LABELS, LABELS, LABELS, 3),
        ("middle", LABELS, 0 * LABELS, LABELS, 3),
        ("middle", LABELS[:8], UNRELATED[:8], LABELS[:8], 3),
        ("constant", AT_SMALL_SITE, UNRELATED, AT_SMALL_SITE, 3),
        ("middle", LABELS ^ AT_SMALL_SITE, UNRELATED, LABELS, 3),
    ],
    ids=["honest", "reads the border", "border not tested", "few images", "rare class", "small site"],
)
def test_ci_gate(tmp_path, monkeypatch, network, middles, frames, labels, status):
    images = np.zeros((len(labels), 16, 16, 3)) + 10 + 240 * frames[:, None, None, None]
    images[:, 3:-3, 3:-3] = np.random.default_rng(0).normal(50, 9, (len(labels), 10, 10, 3))
    images[:, 3:-3, 3:-3] += 150 * middles[:, None, None, None]
    monkeypatch.chdir(tmp_path)
    np.savez("a.npz", images=images.astype(np.uint8), labels=1 * labels, site=1 * AT_SMALL_SITE[: len(labels)])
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
