"""How many images a cue gets. Here tiny images have the sample of 224-pixel ones, or a smaller one."""

import numpy as np
import pytest
import torch

import skindeep
from benchmarks.research.shortcuts.stopping import simulate
from skindeep.measure.gallery import Gallery
from skindeep.measure.probes.base import SampleProbe
from skindeep.measure.probes.reliance import Reliance
from skindeep.transforms.regions import Box, depth
from tests.measure.test_regions import Reader, assert_box_fits, noise, painted
from tests.measure.test_reliance import Reads, redundant

GATE = "reliance.border.flagged<=0"


@pytest.fixture(autouse=True)
def sample_of(monkeypatch):
    def choose(size):
        monkeypatch.setattr(SampleProbe, "sample_size", lambda self, shape: self.images or size)
        monkeypatch.setattr(Gallery, "candidates", staticmethod(lambda shape: size))

    monkeypatch.setattr(Reliance, "tests_cues", False)  # the scan takes longer than the probe here
    choose(500)
    return choose


def cues(model, data, spec="reliance", **options):
    return skindeep.audit(model, data, probes=[spec], **options).to_dict()["reliance"]


def framed(labels, frames=None):
    """The middle tells the class, and so does the frame unless it is given."""
    size = (24, 24)
    images = painted(noise(len(labels), size), labels, depth(*size) > 0.3)
    levels = torch.tensor([0.0, 0.15, 1.0])[labels if frames is None else frames]
    return torch.where(depth(*size) < 0.1, levels.view(-1, 1, 1, 1), images)


def gate(images, labels, region, **options):
    model, data = Reader(images, labels, region), list(zip(images, labels.tolist(), strict=True))
    result = skindeep.audit(model, data, **{"probes": ["reliance"], "require": GATE} | options).to_dict()
    return result["reliance"]["border"], result["rules"][0]


def test_an_honest_model_passes_the_gate():
    labels = torch.arange(200) % 2
    border, rule = gate(framed(labels, torch.arange(200) // 2 % 2), labels, depth(24, 24) > 0.3)
    assert (border["status"], border["flagged"], rule["passed"]) == ("clear", False, True)


@pytest.mark.parametrize(
    ("frames", "options", "status", "needed"),
    [
        (None, {"limit": 4}, "undecided", "Give more images"),
        (None, {"probes": ["reliance:images=4"]}, "undecided", "Give more images"),
        (torch.zeros(200, dtype=int), {}, "not tested", "no backdrop or frame that differs"),
    ],
)
def test_without_evidence_the_gate_fails_and_says_what_would_settle_it(frames, options, status, needed):
    labels = torch.arange(200) % 2
    border, rule = gate(framed(labels, frames), labels, depth(24, 24) < 0.1, **options)
    assert (border["status"], border["flagged"], rule["passed"]) == (status, None, False) and needed in rule["needs"]


def test_an_undecided_cue_gets_images_from_beyond_the_sample(sample_of):
    sample_of(12)
    labels = torch.arange(200) % 2
    border, rule = gate(framed(labels, torch.arange(200) // 2 % 2), labels, depth(24, 24) > 0.3)
    assert rule["passed"] and 12 < border["images"] < 100


def test_a_rare_class_outside_the_sample_is_tried_and_fails_the_gate(sample_of):
    sample_of(60)
    labels = torch.where(torch.arange(1200) % 200 == 0, 2, torch.arange(1200) % 2)
    images = framed(labels, torch.where(labels == 2, 2, torch.arange(1200) // 2 % 2))
    middle, frame = (Reader(images, labels, region) for region in (depth(24, 24) > 0.3, depth(24, 24) < 0.1))

    class Both(torch.nn.Module):
        def forward(self, batch):
            return torch.cat([middle(batch)[:, :2], 100 * (frame(batch).argmax(1, keepdim=True) == 2) - 50], 1)

    border = cues(Both(), list(zip(images, labels.tolist(), strict=True)))["border"]
    assert border["flagged"] and border["pull"] < 0.05 and border["per_class"]["2"]["flagged"]


@pytest.mark.parametrize(("cue", "other"), [("color", "texture"), ("texture", "color")])
def test_only_a_clear_cue_stops_and_the_statuses_stay(cue, other):
    early, whole = (cues(Reads(cue), redundant(300), spec) for spec in ("reliance", "reliance:stop=false"))
    assert [early[name]["status"] for name in (cue, other)] == [whole[name]["status"] for name in (cue, other)]
    assert early[cue] == whole[cue] and early[cue]["flagged"]
    assert (early[other]["images"], whole[other]["images"]) == (50, 300)
    assert early[other]["interval"] == pytest.approx([-3.1 / 52, 3.1 / 52])


def test_a_given_number_of_images_is_used_whole():
    assert cues(Reads("color"), redundant(200), "reliance:images=120")["texture"]["images"] == 120


def test_a_stamp_on_one_class_of_many_is_flagged_though_the_rest_stops():
    size, labels, mark = (24, 24), torch.arange(500) % 50, Box(1, 1, 5, 5)
    images = noise(500, size)
    images[labels == 7] = painted(images[labels == 7], torch.tensor([0]), mark.mask(*size))

    class Stamped(torch.nn.Module):
        def forward(self, batch):
            scores = torch.zeros(len(batch), 50)
            scores[:, 7] = 20 * (batch[:, 0, *mark.slices].mean((1, 2)) - 0.75)
            return scores

    patch = cues(Stamped(), list(zip(images, labels.tolist(), strict=True)))["patch"]
    assert [label for label, own in patch["per_class"].items() if own["flagged"]] == ["7"]
    assert patch["images"] < 300 and all(own["images"] for own in patch["per_class"].values())
    assert_box_fits(patch, mark, size)


def test_the_short_search_finds_a_stamp_that_only_the_model_shows():
    size, labels, mark = (32, 32), torch.arange(200) % 2, Box(12, 15, 18, 21)
    images = painted(noise(200, size), labels, Box(6, 6, 26, 26).mask(*size), 0.8)
    images = painted(images, labels + 2, mark.mask(*size))
    patch = cues(Reader(images, labels, mark.mask(*size)), list(zip(images, labels.tolist(), strict=True)))["patch"]
    assert patch["flagged"]
    assert_box_fits(patch, mark, size)


def test_neither_order_nor_batch_size_moves_a_stop():
    labels, images = torch.arange(400) % 8, noise(400, (16, 16))
    model, data = Reader(images, labels, Box(4, 4, 12, 12).mask(16, 16)), [*zip(images, labels.tolist(), strict=True)]
    first, second = cues(model, data), cues(model, data[::-1], batch_size=7)
    assert first["color"]["images"] < sum(own["images"] for own in first["color"]["per_class"].values()) < 400
    for found in (first, second):
        del found["patch"]["map"]  # of probabilities, which rounding may move
    assert first == second


def test_stored_audits_that_stopped_at_different_places_compare_on_the_shared_images(tmp_path):
    for cue, spec in (("color", "reliance:stop=false"), ("shape", "reliance")):
        skindeep.audit(Reads(cue), redundant(200), probes=[spec], out=tmp_path / cue)
    change = skindeep.compare([tmp_path / "color", tmp_path / "shape"]).to_dict()["differences"]["reliance"]["color"]
    assert change["pull"]["value"] == -1 and change["pull"]["high"] < -0.8


@pytest.mark.parametrize(
    ("specs", "z"),
    [
        (("reliance", "reliance"), 3.1),
        (("reliance", "reliance:stop=false"), 3.1),
        (("reliance:stop=false", "reliance"), 3.1),
        (("reliance:stop=false", "reliance:stop=false"), 1.96),
    ],
)
def test_a_difference_is_widened_if_either_stored_pull_stopped(tmp_path, specs, z):
    folders = [tmp_path / "first", tmp_path / "last"]
    found = [cues(Reads("color"), redundant(200), spec, out=out) for spec, out in zip(specs, folders, strict=True)]
    change = skindeep.compare(folders).to_dict()["differences"]["reliance"]["texture"]
    assert change["pull"]["high"] == pytest.approx(z / (2 + min(own["texture"]["images"] for own in found)), rel=1e-3)
    for label, of_class in change["per_class"].items():
        images = min(own["texture"]["per_class"][label]["images"] for own in found)
        assert of_class["pull"]["high"] == pytest.approx(z / (2 + images), rel=1e-3)


@pytest.mark.parametrize(("effect", "label"), [(0.05, None), (0.12, None), (0.4, "0")])
def test_stopping_keeps_the_coverage_and_the_flags_and_seldom_clears_an_effect_past_the_tolerance(effect, label):
    whole, stopped = (simulate("border", 500, effect, label, runs=60, first=first) for first in (500, 50))
    assert stopped[0] <= whole[0] and stopped[1] >= 0.9 and np.isclose(stopped[2], whole[2], atol=0.05)
    assert stopped[3] <= 0.05 if effect > 0.1 else stopped[2] <= 0.1
