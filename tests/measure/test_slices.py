"""Slices, and words for them."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from torch.utils.data import TensorDataset

from skindeep import InputError
from skindeep.measure import describing, slices
from skindeep.measure.describing import holding_phrase, read_phrases
from skindeep.measure.observations import CLEAN, Answers, Observations
from tests.cues.scenes import Reads, audit, scenes


def with_rare_tone(count=160, seed=0):
    """Tone gives the class away, but every fifth image of class a is light."""
    images, labels, _ = scenes("tone", count, seed)
    is_rare = torch.arange(count) % 10 == 0
    images[is_rare] = scenes("tone", count, seed + 1)[0][1::2][: int(is_rare.sum())]
    return images, labels, is_rare


class Colors:
    """Stands in for SigLIP: only one phrase means anything."""

    size = 8

    def __init__(self, name, device): ...

    def images(self, images):
        return images[:, 2:, 3:5, 3:5].mean((2, 3)).float() - 0.86

    def texts(self, phrases):
        return torch.tensor([[200.0 * (phrase == "a pale square")] for phrase in phrases])


def test_a_slice_is_found_stored_pictured_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr(describing, "ImageText", Colors)
    images, labels, is_rare = with_rare_tone()
    shifts = {"copy": TensorDataset(images.flip(3), labels)}
    result = audit(Reads("tone"), images, labels, shifts=shifts, phrases=["a pale square"], out=tmp_path)
    found, table = result.to_dict(), pq.read_table(tmp_path / "predictions.parquet").to_pandas()
    assert sorted((one["shift"], one["label"]) for one in found["slices"]) == [("", "0"), ("copy", "0")]
    for place, one in enumerate(found["slices"]):
        rows = table[table["slice"] == place]
        assert set(rows["shift"]) == {one["shift"]} and set(rows["condition"]) == {CLEAN} and len(rows) == one["images"]
        assert is_rare[rows["row"].tolist()].float().mean() > 0.9 and rows["correct"].mean() == one["accuracy"]["value"]
        assert one["description"] == "a pale square"
        assert {(x["label"], x["prediction"]) for x in one["right"]} == {("0", "a")}
        assert all((tmp_path / x["original"]).is_file() for x in one["wrong"] + one["right"])
    assert found["reliance"]["tone"]["per_class"]["1"]["description"] == "a pale square"
    assert "“a pale square”, by the model's description" in str(result)


def search(features, wrong, subjects=None):
    count, scores = len(wrong), np.where(wrong, 0.2, 0.9)
    answers = {CLEAN: Answers(np.arange(count), wrong.astype(int), scores, scores)}
    seen = Observations([""] * count, np.arange(count), ["a"] * count, np.zeros(count, int), answers, {}, subjects)
    return slices.find_slices(seen, np.arange(count), lambda rows: [features[rows]], None, 1).slices


@pytest.mark.parametrize("each", [1, 8])
def test_random_errors_seldom_give_a_slice_even_if_whole_subjects_fail(each, monkeypatch):
    monkeypatch.setattr(slices, "appearance", lambda teacher, features: features)
    random, subjects, alarms = np.random.default_rng(0), np.arange(144) // each, 0
    for _ in range(100):
        features = random.normal(size=(144, 14))[subjects] + 0.1 * random.normal(size=(144, 14))
        alarms += bool(search(features, (random.random(144) < 0.25)[subjects], subjects))
    assert alarms <= 5


def test_a_rare_slice_is_found_though_the_first_sample_holds_none_of_it(monkeypatch):
    monkeypatch.setattr(slices, "appearance", lambda teacher, features: features)
    is_rare = np.arange(400) >= 380
    (found,) = search(np.random.default_rng(0).normal(size=(400, 14)) + 4 * is_rare[:, None], is_rare)
    assert is_rare[found.rows].all() and len(found.rows) >= 15
    assert len(found.rows) + len(found.others) == 400


def test_an_images_own_answer_has_no_say_in_whether_it_belongs():
    random = np.random.default_rng(0)
    features, scores, units = random.normal(size=(60, 10)), random.random(60), np.arange(60)
    changed = np.where(units == 7, 1 - scores, scores)
    depths = [slices.cross_fitted(features, x, x < 0.5, units)[1] for x in (scores, changed)]
    assert depths[0][7] == depths[1][7] and (depths[0] != depths[1]).any()


def test_a_phrase_must_hold_on_the_images_that_did_not_choose_it():
    group, others = np.random.default_rng(0).random((2, 24, 50))
    group[::2, 3] += 5
    assert holding_phrase(group, others) is None
    group[1::2, 3] += 5
    assert holding_phrase(group, others) == 3


def test_phrases_are_read_as_people_save_them(tmp_path):
    (path := tmp_path / "phrases.txt").write_bytes("\ufeffa  drape \r\n\r\n a café\r\na drape".encode())
    assert read_phrases(path) == ["a drape", "a café"]
    for content, cause in ((b" \n", "no phrase"), ("a drape".encode("utf-16"), "UTF-8"), (b"x" * 201, "short")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_phrases(path)
