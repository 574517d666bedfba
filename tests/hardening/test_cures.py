"""A flagged cue gets its own cure."""

import json

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import skindeep
from skindeep.hardening.remedies.cure import _cure_of
from skindeep.learn.methods.cure import CURES
from skindeep.transforms.regions import Box
from skindeep.workflows.compare import open_audit
from tests.cues.scenes import Reads, ToyTeacher, scenes
from tests.hardening.test_harden import harden
from tests.measure.test_regions import painted

STAMP, OBJECT = Box(1, 18, 5, 22).mask(24, 24), Box(8, 8, 18, 18).mask(24, 24)


def stamped(seed, is_reversed=False):
    labels = torch.arange(96) % 2
    images = 0.3 + 0.4 * torch.rand(96, 3, 24, 24, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(painted(painted(images, labels, OBJECT, 0.1), labels ^ is_reversed, STAMP), labels)


def stamp_reader():
    layer = nn.Linear(3 * 24 * 24, 2, bias=False)
    red = (torch.tensor([1.0, -1, 0])[:, None, None] * STAMP).flatten() / STAMP.sum()
    layer.weight.data = torch.stack([red, -red])
    return nn.Sequential(nn.Flatten(), layer)


def test_a_fixed_patch_is_cured_where_the_control_keeps_it():
    sets = {"val": stamped(1), "shifts": {"reversed": stamped(2, is_reversed=True)}}
    found = skindeep.harden(stamp_reader(), stamped(0), **sets, steps=60, mean=0.5, std=0.5).to_dict()
    assert "patch=" in found["cure"]["method"] and "exposure" not in found["cure"]["method"]
    before, control, after = (found[name]["shifts"]["reversed"]["accuracy"] for name in ("before", "control", "after"))
    assert before == 0 and control < 0.5 and after > 0.9


@pytest.mark.parametrize("whole", [False, True])
def test_each_cue_calls_for_its_own_key_and_only_the_tone_of_whole_pictures_for_exposure(whole):
    images, labels = scenes("tone", 40)[:2]
    if whole:
        images = images * (0.4 + 0.6 * labels.view(-1, 1, 1, 1))
    result = skindeep.audit(Reads("tone"), TensorDataset(images, labels), teacher=ToyTeacher(), classes=["0", "1"])
    findings = [part for one in open_audit(result, "").record.findings for part in one.with_parts]
    keys = {one.cue: (*_cure_of(one).cues, *_cure_of(one).general) for one in findings if one.cue in CURES}
    assert keys == {name: (name,) for name in CURES} | ({"tone": ("exposure",)} if whole else {})


def test_the_cure_of_a_strong_cue_refits_a_pretrained_head_and_the_control_does_not(files, tmp_path):
    assert "color=true" in harden(files, out=tmp_path, config={"careful": True}).to_dict()["cure"]["method"]
    cure, control = (json.loads((folder / "run.json").read_text()) for folder in (tmp_path, tmp_path / "control"))
    assert cure["settings"]["fit_head"] and not control["settings"]["fit_head"]
