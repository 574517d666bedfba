"""Deep images get one scale, from the bits that their set uses or from the model's training."""

import numpy as np
import pytest

from skindeep import InputError
from skindeep.copies import read_signatures, signature
from skindeep.core.preprocess import SIXTEEN_BITS, Levels, Preprocess
from skindeep.data import reader
from skindeep.data.imageset import open_data, shared_levels
from skindeep.data.reader import Reader, to_float
from tests.data.pictures import SIZE, pictures, write_folder


def ramps(*tops, dtype=np.uint16):
    return [np.linspace(0, top, np.prod(SIZE)).reshape(SIZE).astype(dtype) for top in tops]


def stored(path, images):
    np.savez(path, images=images, labels=np.arange(len(images)) % 2)
    return f"{path}.npz"


def brightest(data, levels=None):
    (batch,) = Reader(open_data(data), Preprocess(SIZE, 1, levels=levels)).batches(99, "")
    return to_float(batch.pixels).amax((1, 2, 3)).tolist()


@pytest.mark.parametrize(("top", "white"), [(200, 255), (900, 1023), (1500, 4095), (9000, 16383), (20000, 65535)])
def test_a_set_has_one_depth_in_any_container(tmp_path, top, white):
    images = ramps(100, top)
    folder = write_folder(tmp_path / "a", list(zip(images, "ab", strict=True)))
    for data in (folder, stored(tmp_path / "a", images), [(image, 0) for image in images]):
        assert brightest(data) == pytest.approx([100 / white, top / white])
    assert brightest(f"{folder}#rows=:1") == pytest.approx([100 / white])


def test_eight_bit_files_and_a_dead_pixel_leave_the_depth_as_it_is(tmp_path):
    deep = np.full((20, 20), 2048, np.uint16)
    deep[0, 0] = 65535
    images = open_data(write_folder(tmp_path, [(np.full((20, 20), 128, np.uint8), "a"), (deep, "b")]))
    (batch,) = Reader(images, Preprocess((20, 20), 1)).batches(2, "")
    assert batch.pixels[:, 0, 5, 5].tolist() == pytest.approx([128 / 255, 2048 / 4095]) and batch.pixels.max() == 1


def test_a_model_sees_every_set_on_the_scale_of_its_training(tmp_path):
    dark, twelve = stored(tmp_path / "dark", ramps(500, 900)), Levels(0, 4095)
    assert brightest(dark, twelve) == pytest.approx([500 / 4095, 900 / 4095])
    assert brightest(f"{dark}#max=1000", twelve) == pytest.approx([0.5, 0.9])
    with pytest.raises(InputError, match="0 to 60000, but black is 0 and white is 4095"):
        brightest(stored(tmp_path / "deeper", ramps(500, 60000)), twelve)
    signed = stored(tmp_path / "signed", [image - 1000 for image in ramps(500, 1000, dtype=np.int16)])
    assert brightest(signed, SIXTEEN_BITS)[1] == pytest.approx(0.5, abs=1e-4)


def test_a_models_window_is_only_for_sets_that_are_stored_alike(tmp_path):
    brain = open_data(f"{stored(tmp_path / 'ct', ramps(40, 900))}#min=0#max=80").levels
    assert brightest(stored(tmp_path / "raw", ramps(40, 60, dtype=np.float32)), brain) == pytest.approx([0.5, 0.75])
    assert brightest(stored(tmp_path / "png", ramps(51, 255, dtype=np.uint8)), brain) == pytest.approx([0.2, 1])
    assert brightest(stored(tmp_path / "unit", ramps(0.2, 1, dtype=np.float32)), brain) == pytest.approx([0.2, 1])


def test_sets_that_are_compared_share_a_scale(tmp_path):
    dark, light = stored(tmp_path / "dark", ramps(9, 900)), stored(tmp_path / "light", ramps(9, 4000))
    assert shared_levels([open_data(dark), None, open_data(light)]) == Levels(0, 4095)
    assert shared_levels([open_data(light), open_data(f"{dark}#max=5000")]).white == 5000
    assert shared_levels([open_data(write_folder(tmp_path / "bytes"))]) is None


@pytest.mark.parametrize("channels", [1, 3])
def test_a_models_pass_gives_the_signatures_of_a_pass_without_one(tmp_path, channels):
    images = open_data(write_folder(tmp_path, [*pictures(1), (ramps(4000)[0], "deep")]))
    preprocess = Preprocess((4, 4), channels)
    signing = Reader(images, preprocess, sign=signature)
    (batch,) = signing.batches(9, "")
    assert signing.signatures == read_signatures(images).signatures
    (group,) = reader.decoded_groups([list(images)], preprocess, images.levels, 0)
    assert reader.stack([decoded.pixels for _, decoded in group]).equal(batch.pixels)


@pytest.mark.parametrize(("cores", "processes", "threads"), [(16, 1, 16), (128, 8, 16), (8, 8, 2)])
def test_the_pool_grows_with_a_processs_share_of_the_cores(monkeypatch, cores, processes, threads):
    monkeypatch.setattr(reader.os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    assert reader.decoding_threads() == threads
