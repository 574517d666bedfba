"""Cues stop early from a tenth of the sample on. Here tiny images get the sample of 224-pixel ones."""

import numpy as np
import pytest
import torch
from scipy.stats import hypergeom

import skindeep
from benchmarks.research.stopping import simulate
from skindeep.measure.probes.base import SampleProbe
from skindeep.measure.probes.reliance.cues import BORDER, COLOR
from skindeep.measure.probes.reliance.stopping import rules_out_flag
from skindeep.measure.statistics import Paired
from skindeep.transforms.regions import Box
from tests.measure.test_regions import Reader, assert_box_fits, noise, painted
from tests.measure.test_reliance import Reads, redundant


@pytest.fixture(autouse=True)
def sample_of_500(monkeypatch):
    monkeypatch.setattr(SampleProbe, "sample_size", lambda self, shape: self.images or 500)


def cues(model, data, spec="reliance", **options):
    return skindeep.audit(model, data, probes=[spec], **options).to_dict()["reliance"]


def flags(found):
    return {cue: [own["flagged"] for own in (entry, *entry["per_class"].values())] for cue, entry in found.items()}


@pytest.mark.parametrize(("cue", "other"), [("color", "texture"), ("texture", "color")])
def test_only_cues_without_pull_stop_and_the_flags_stay(cue, other):
    early, whole = (cues(Reads(cue), redundant(300), spec) for spec in ("reliance", "reliance:stop=false"))
    assert flags(early) == flags(whole) and early[cue] == whole[cue] and early[cue]["flagged"]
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


def test_samples_of_different_fixed_sizes_are_not_widened():
    assert Paired.of(np.zeros(100)).minus(Paired.of(np.zeros(48))).interval(np.arange(100))[1] == pytest.approx(
        1.96 / 50, rel=1e-3
    )


@pytest.mark.parametrize(("total", "threshold"), [(5, 0.2), (30, 0.2), (300, 0.05), (500, 0.15)])
def test_a_sample_that_is_just_flagged_rarely_starts_low_enough_to_stop(total, threshold):
    subjects = np.arange(total)
    enough = next(k for k in range(total + 1) if Paired.of(subjects < k).interval(subjects)[0] > threshold)
    for count in range(2, total, max(1, total // 25)):
        stopping = sum(rules_out_flag(np.arange(count) < turned, total, threshold) for turned in range(count + 1))
        assert hypergeom.cdf(stopping - 1, total, enough, count) <= 0.03
    assert stopping


@pytest.mark.parametrize(("kind", "pull", "label"), [(BORDER, 0.1, None), (COLOR, 0.1, None), (BORDER, 0.4, "0")])
def test_stopping_keeps_coverage_and_flags(kind, pull, label):
    whole, stopped = simulate(kind, 300, pull, label, runs=150)
    assert stopped[0] < whole[0] and stopped[1] >= 0.92 and whole[2] - 0.03 <= stopped[2] <= whole[2]
