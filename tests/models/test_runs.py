import json

import numpy as np
import pytest
import torch

import skindeep
from skindeep import InputError
from skindeep.core.preprocess import Levels
from skindeep.models.runs import HASHES_FILE, WEIGHTS_FILE, save_run
from tests.data.pictures import CLASSES, ink_finder, pictures
from tests.models.loading import load

HASHES = np.random.default_rng(0).integers(0, 256, (5, 64), np.uint8)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "net.py").write_text(f"from {ink_finder.__module__} import ink_finder")
    result = skindeep.train(f"{tmp_path}/net.py:ink_finder", pictures(), out=tmp_path / "run", classes=CLASSES, steps=1)
    save_run(result.model.replacing(training_hashes=HASHES), result.out)
    return result.out


def test_training_hashes_follow_the_weights(run, tmp_path):
    for classifier in (load(run), load(load(run)), load(ink_finder(), weights=run / WEIGHTS_FILE)):
        np.testing.assert_array_equal(classifier.training_hashes, HASHES)
    (run / "other.safetensors").write_bytes((run / WEIGHTS_FILE).read_bytes())
    assert load(run, weights=run / "other.safetensors").training_hashes is None
    assert load(load(run), to_train=True, from_scratch=True).training_hashes is None


def test_damaged_hashes_are_refused(run):
    (run / HASHES_FILE).write_bytes((run / HASHES_FILE).read_bytes()[:-9])
    with pytest.raises(InputError, match=HASHES_FILE):
        load(run)


def test_a_name_holds_no_absolute_path(run, tmp_path):
    assert (load(run).name, load(f"{tmp_path}/net.py:ink_finder").name) == ("run", "net.py:ink_finder")


def stored_with(path):
    torch.export.load(path, extra_files=(extra := {"skindeep": ""}))
    return json.loads(extra["skindeep"])


def test_an_export_says_nothing_of_training_images_and_an_old_one_opens(run, tmp_path):
    about = stored_with(path := skindeep.export(run, tmp_path / "model.pt2"))
    assert set(about) == {"format", "preprocessing", "classes", "history", "task", "output"}
    old = json.dumps(about | {"format": 1, "training_hashes": "k05VTVBZ"})
    torch.export.save(torch.export.load(path), tmp_path / "old.pt2", extra_files={"skindeep": old})
    assert (opened := load(tmp_path / "old.pt2")).classes == CLASSES and opened.training_hashes is None
    assert (opened.preprocess.levels.white, load(path).preprocess.levels) == (65535, None)


def test_a_runs_weights_bring_its_preprocessing_and_its_export_the_window(run, tmp_path):
    stored = json.loads((run / "run.json").read_text())
    window = {"black": -160, "white": 240, "origin": "window", "stored": "deep"}
    stored["preprocessing"] |= {"mean": [0.25], "levels": window}
    (run / "run.json").write_text(json.dumps(stored))
    whole, alone = load(run), load(ink_finder(), weights=run / WEIGHTS_FILE)
    assert (alone.preprocess, alone.classes, alone.history) == (whole.preprocess, CLASSES, whole.history)
    assert load(ink_finder(), weights=run / WEIGHTS_FILE, mean=0.5).preprocess.mean == (0.5,)
    assert load(run, to_train=True, from_scratch=True).preprocess.levels is None
    path = skindeep.export(run, tmp_path / "model.pt2")
    assert stored_with(path)["preprocessing"]["levels"] == window and load(path).preprocess.levels == Levels(**window)
