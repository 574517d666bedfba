import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import skindeep
from tests.data.pictures import CLASSES, ink_finder, pictures, write_folder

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


@pytest.mark.parametrize(("labels", "status"), [(CLASSES, 0), (CLASSES[::-1], 3)])
def test_ci_gate(tmp_path, monkeypatch, labels, status):
    (tmp_path / "net.py").write_text(f"from {ink_finder.__module__} import ink_finder")
    model = skindeep.train(f"{tmp_path}/net.py:ink_finder", pictures(), out=tmp_path / "run", classes=CLASSES, steps=1)
    data = write_folder(tmp_path / "data", pictures(classes=labels))
    monkeypatch.setattr(sys, "argv", ["ci_gate.py", str(model.out), str(data), str(tmp_path / "audit")])
    with pytest.raises(SystemExit) as stop:
        run("ci_gate.py")
    assert stop.value.code == status
    assert (tmp_path / "audit/report.html").is_file()


def test_ci_gate_stops_a_model_that_always_gives_the_common_class(tmp_path, monkeypatch):
    code = "from torch import nn\nbuild = lambda: nn.Sequential(nn.Flatten(), nn.Linear(12, 2), nn.Threshold(99, 0))"
    (tmp_path / "net.py").write_text(code)
    np.savez(tmp_path / "a.npz", images=np.zeros((20, 2, 2, 3), np.uint8), labels=np.arange(20) // 18)
    monkeypatch.setattr(sys, "argv", ["", f"{tmp_path}/net.py:build", f"{tmp_path}/a.npz", f"{tmp_path}/audit"])
    with pytest.raises(SystemExit, match="3"):
        run("ci_gate.py")
