import runpy
import sys
from pathlib import Path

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
