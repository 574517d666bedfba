"""A run resumes with the settings that its folder records."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import skindeep
from skindeep.learn import settings
from skindeep.learn.trainer import Trainer
from tests.learn.tiny import MODEL, network, pictures

# Written by commit bcde66e, which was stopped after 5 of 9 steps, and never regenerated.
# `end.safetensors` holds the weights of its unbroken run.
FIXTURE = Path(__file__).parents[1] / "fixtures/unfinished/run-1.zip"


@pytest.fixture
def resume(tmp_path, monkeypatch):
    shutil.unpack_archive(FIXTURE, tmp_path)
    monkeypatch.chdir(tmp_path)
    asked = {"weights": "start.safetensors", "val": "val.npz", "unlabelled": "unlabelled.npz", "out": "unfinished"}
    asked |= {"steps": 9, "batch_size": 4, "precision": "fp32", "device": "cpu"}
    config = {"optimizer": "sgd", "lr": 0.01, "flip": True, "val_every": 9}
    return lambda **more: skindeep.train("net.py:network", "train.npz", **asked | {"config": config} | more)


def test_a_released_unfinished_run_ends_as_that_release_would_have(resume, monkeypatch):
    steps, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda trainer: (steps.append(trainer.step), advance(trainer)))
    first = resume()
    torch.testing.assert_close(
        load_file("unfinished/model.safetensors"), load_file("end.safetensors"), atol=1e-4, rtol=0
    )
    assert resume().to_dict() == first.to_dict() and steps == [5, 6, 7, 8]
    assert len(first.model.training_hashes) == 12 + 21


@pytest.mark.parametrize("other", [{"lr": 0.02}, {"method": "erm"}, {"val": None}, {"unlabelled": None}])
def test_it_still_refuses_another_request(resume, other):
    with pytest.raises(skindeep.InputError, match=f"another .*{next(iter(other))}"):
        resume(**other)
    assert Path("unfinished/checkpoint.pt").exists()


def test_a_default_that_changed_since_stays_as_the_run_had_it(tmp_path, monkeypatch):
    start = network()
    run = skindeep.train(start, pictures(), epochs=0.5, out=tmp_path).to_dict()
    monkeypatch.setattr(settings, "_TRAINED_RATE", 0.5)
    assert skindeep.train(start, pictures(), epochs=0.5).to_dict()["settings"]["lr"] == 0.5
    assert skindeep.train(start, pictures(), epochs=0.5, out=tmp_path).to_dict() == run


def test_a_setting_that_a_folder_lacks_was_off(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "_PRETRAINED_WEIGHTS", 0)
    start, data, options = network(), pictures(6, 40), {"method": "skindeep", "steps": 1, "out": tmp_path}
    run = skindeep.train(start, data, config={"careful": False}, **options).to_dict()
    del run["given"], run["lr_reason"], run["settings"]["careful"], run["settings"]["fit_head"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    result = skindeep.train(start, data, **options)
    assert result.to_dict() == run and "Learning rate 0.0001." in str(result)


@pytest.mark.parametrize("dropped", [{"method": "erm"}, {"lr": 0.02}, {"seed": 1}])
def test_dropping_a_flag_asks_for_another_run(tmp_path, dropped):
    skindeep.train(MODEL, pictures(), steps=1, out=tmp_path, **dropped)
    with pytest.raises(skindeep.InputError, match=f"another .*{next(iter(dropped))}"):
        skindeep.train(MODEL, pictures(), steps=1, out=tmp_path)
