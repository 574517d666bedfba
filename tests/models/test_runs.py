import numpy as np
import pytest

import skindeep
from skindeep import InputError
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
    exports = [skindeep.export(run, out=tmp_path / f"model.{kind}") for kind in ("pt2", "onnx")]
    for classifier in (load(run), load(load(run)), load(ink_finder(), weights=run / WEIGHTS_FILE), *map(load, exports)):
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
