"""What the teacher adds to `harden`."""

import json

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import skindeep
from skindeep.hardening import choose
from skindeep.hardening.remedies import surfaces
from skindeep.hardening.yardstick import Score
from tests.cues.scenes import Reads, ToyTeacher, scenes
from tests.measure.test_slices import with_rare_tone


class WithHead(nn.Module):
    def __init__(self, cue):
        super().__init__()
        self.reads, self.head = Reads(cue), nn.Linear(2, 2)
        self.head.weight.data, self.head.bias.data = torch.eye(2), torch.zeros(2)

    def forward(self, images):
        return self.head(self.reads(images))


def harden(cue, data, val, **options):
    asked = {
        "teacher": ToyTeacher(),
        "steps": 2,
        "lr": 1e-6,
        "precision": "fp32",
        "classes": ["0", "1"],
        "batch_size": 8,
    }
    return skindeep.harden(WithHead(cue), TensorDataset(*data[:2]), val=TensorDataset(*val[:2]), **asked, **options)


def test_a_better_alternative_leads_and_is_a_run_but_is_not_recommended(tmp_path):
    # The model reads the mark, where the object's tone tells the class.
    data, val, shift = (scenes("tone", 40, seed) for seed in range(3))
    result = harden("mark", data, val, shifts={"new": TensorDataset(*shift[:2])}, out=tmp_path)
    found = result.to_dict()
    checks = [one["chosen"] for one in found["remedies"] if one["name"].startswith("surfaces")]
    assert checks == [False], "random surfaces hide the tone, so they get no trial"
    assert found["alternative"]["better"] and found["alternative"]["gain"]["value"] == pytest.approx(0.5)
    assert found["alternative"]["weights"] == {"alternative": 98, "recommended": 7} and found["recommended"] is None
    assert str(result).splitlines()[1].startswith("Another backbone does clearly better.")
    again = skindeep.audit(
        ToyTeacher(), TensorDataset(*shift[:2]), weights=tmp_path / "alternative/model.safetensors", probes=[]
    )
    assert again.to_dict()["clean"]["accuracy"] == found["alternative"]["audit"]["shifts"]["new"]["accuracy"]
    assert json.loads((tmp_path / "alternative" / "run.json").read_text())["settings"]["method"] == "head"


def test_a_moving_mark_gets_its_cure():
    found = harden("mark", scenes("mark", 40), scenes("mark", 80, 1)).to_dict()
    assert "mark=true" in found["cure"]["method"] and found["after"]["reliance"]["mark"]["trained_on"]
    assert not any("surfaces" in one["name"] for one in found["remedies"]), "a strong shortcut's cure gets every view"


@pytest.mark.parametrize(
    ("score", "has_labels", "is_kept"), [(0.7, False, True), (0.3, False, False), (0.7, True, False)]
)
def test_surfaces_that_the_teacher_backs_end_only_by_a_collapse_or_by_site_labels(
    score, has_labels, is_kept, monkeypatch
):
    """On real pets they have scored 0.7 of their rival in a trial, and then gained 13 points at the site."""
    measured = choose.Log.measured

    def scripted(log, name, stage, work):
        return measured(log, name, stage, lambda: Score(score if name == "surfaces" else 1.0, {"home": 1.0}))

    monkeypatch.setattr(choose.Log, "measured", scripted)
    monkeypatch.setattr(surfaces, "_SHAPE_TELLS", 0)
    site = TensorDataset(*scenes("tone", 20, 2)[:2]) if has_labels else None
    found = harden("tone", scenes("tone", 40), scenes("tone", 40, 1), site=site, config={"careful": True}).to_dict()
    assert ("skindeep" in found["cure"]["method"]) == is_kept


def test_training_images_like_a_slice_are_drawn_evenly(monkeypatch):
    from skindeep.learn import plan

    asked, cells_of = [], plan.cells_of
    monkeypatch.setattr(plan, "cells_of", lambda *given: asked.append(given[2]) or cells_of(*given))
    data = with_rare_tone(140, seed=2)
    found = harden("tone", data, with_rare_tone(160)).to_dict()
    assert found["before"]["slices"] and found["cure"]["method"].endswith("+balanced")
    assert sorted(asked[-1]) == data[2].nonzero().flatten().tolist()


def test_an_alternative_that_loses_stops_at_its_sample_and_is_not_exported(tmp_path):
    data, val, shift = (scenes("mark", 40, seed) for seed in range(3))
    found = harden("mark", data, val, shifts={"new": TensorDataset(*shift[:2])}, out=tmp_path).to_dict()
    assert found["alternative"]["sampled"] and found["alternative"]["better"] is False
    with pytest.raises(skindeep.InputError, match="--anyway"):
        skindeep.export(tmp_path / "alternative", tmp_path / "model.pt2")


def test_an_alternative_wins_nothing_on_its_training_images():
    data = scenes("tone", 40)
    result = harden("mark", data, data, require=["alternative.better>=1", "alternative.gain>=0"])
    assert not any(rule["passed"] for rule in result.to_dict()["rules"]) and "clearly better." not in str(result)[:400]
