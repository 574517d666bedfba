import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import skindeep
from skindeep.measure.probes.reliance.trials import choose_donors

SIDE = 24


def redundant(count=80):
    """Two classes, each told by its shape (a bright top or bottom), its color and its stripes alike."""
    rows, random = torch.arange(SIDE), torch.Generator().manual_seed(0)
    shape, wave = torch.sin(2 * torch.pi * (rows + 0.5) / SIDE)[:, None], torch.sin(2 * torch.pi * rows / 4)
    tint = torch.tensor([1.0, 0, -1])[:, None, None]
    data = []
    for label in np.arange(count) % 2:
        sign = 1 - 2 * int(label)
        image = 0.5 + sign * (0.2 * shape + 0.08 * tint) + 0.05 * (wave[:, None] if label else wave)
        data.append((image + 0.01 * torch.randn(3, SIDE, SIDE, generator=random), int(label)))
    return data


class Reads(nn.Module):
    def __init__(self, cue):
        super().__init__()
        self.cue = cue

    def forward(self, images):
        spectrum = torch.fft.fft2(images.mean(1)).abs()
        score = {
            "shape": images[:, :, : SIDE // 2].mean((1, 2, 3)) - images[:, :, SIDE // 2 :].mean((1, 2, 3)),
            "color": (images[:, 0] - images[:, 2]).mean((1, 2)),
            "texture": spectrum[:, 0, SIDE // 4] - spectrum[:, SIDE // 4, 0],
        }[self.cue]
        return torch.stack([score, -score], 1)


@pytest.mark.parametrize("cue", ["shape", "color", "texture"])
def test_of_three_perfect_models_each_is_pulled_by_the_cue_that_it_reads(cue):
    result = skindeep.audit(Reads(cue), redundant(), probes=["reliance"]).to_dict()
    assert result["clean"]["accuracy"] == 1
    for name in ("color", "texture"):
        found = result["reliance"][name]
        assert (found["pull"], found["flagged"]) == (float(name == cue), name == cue)
        assert [entry["flagged"] for entry in found["per_class"].values()] == [name == cue] * 2


@pytest.mark.parametrize(
    ("cue", "keep", "flagged"), [("shape", [], 0), ("texture", ["color"], 1), ("texture", ["color,texture"], 0)]
)
def test_one_rule_gates_on_all_cues_but_the_kept_ones(cue, keep, flagged, tmp_path):
    rule, keep = "shortcuts.flagged<=0", [*keep, "tone", "border"]
    result = skindeep.audit(Reads(cue), redundant(), probes=["reliance"], keep=keep, require=rule, out=tmp_path)
    found = result.to_dict()
    assert (found["shortcuts"]["flagged"], result.passed) == (flagged, not flagged)
    assert found["reliance"]["texture"]["pull"] == (cue == "texture")
    assert ("leans on texture" in str(result)) == bool(flagged)
    assert skindeep.compare(tmp_path, result, require=f"audits.0.{rule}").passed == (not flagged)


def test_without_the_probe_the_gate_fails_and_a_misspelled_cue_is_refused():
    (rule,) = skindeep.audit(Reads("shape"), redundant(8), probes=[], require="shortcuts.flagged<=0").to_dict()["rules"]
    assert not rule["passed"] and "Add the probe reliance" in rule["needs"]
    with pytest.raises(skindeep.InputError, match="Did you mean 'color'"):
        skindeep.audit(Reads("shape"), redundant(8), keep=["colour"])


def test_one_class_gives_no_figure_and_says_why():
    result = skindeep.audit(Reads("color"), redundant()[::2], probes=["reliance"]).to_dict()
    assert result["reliance"]["color"]["pull"] is None and result["reliance"]["color"]["flagged"] is None
    assert "needs two classes" in result["reliance"]["color"]["needs"]


@given(st.lists(st.integers(0, 4), min_size=1, max_size=30), st.integers(0, 9))
def test_every_image_that_can_gets_a_donor_of_its_class_and_one_of_another(labels, seed):
    truth = np.array(labels)
    positions, same, other = choose_donors(truth, seed).T
    assert list(positions) == [row for row, label in enumerate(labels) if 1 < labels.count(label) < len(labels)]
    assert (truth[same] == truth[positions]).all() and (same != positions).all()
    assert (truth[other] != truth[positions]).all()
