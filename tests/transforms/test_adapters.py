"""Inside the real Albumentations and MONAI."""

import os
import pickle

import numpy as np
import pytest
import torch

import skindeep
from tests.transforms.test_drop_in import every, make

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
A, monai = pytest.importorskip("albumentations"), pytest.importorskip("monai")

IMAGE = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
MASK = np.pad(np.ones((10, 12), np.uint8), ((2, 12), (4, 16)))


@pytest.fixture
def only_the_warp(monkeypatch):
    monkeypatch.setattr(skindeep.Resurface, "_repainted", lambda _, batch, draws: batch)


@every
@pytest.mark.parametrize("image", [IMAGE, IMAGE[..., 0], IMAGE.astype(np.float32) / 255], ids=["rgb", "gray", "float"])
def test_albumentations_seeds_it_and_gets_the_same_kind_back(name, image):
    def results(seed):
        steps = A.Compose([make(name).for_albumentations()], additional_targets={"other": "image"}, seed=seed)
        steps = pickle.loads(pickle.dumps(steps))
        return [steps(image=image, other=image, mask=MASK) for _ in range(2)]

    state = torch.get_rng_state()
    (first, second), (again, _) = results(1), results(1)
    assert (first["image"].shape, first["image"].dtype) == (image.shape, image.dtype)
    assert np.array_equal(first["image"], again["image"]) and np.array_equal(first["image"], first["other"])
    assert not np.array_equal(first["image"], image) and torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(first["image"], second["image"]) == (name in ("RadialFilter", "RandomMask"))
    assert np.array_equal(first["mask"], MASK) == (name != "Resurface")


def test_in_albumentations_masks_follow_a_warp_and_boxes_pass_only_without(only_the_warp):
    steps = A.Compose([skindeep.Resurface(p=0.5).for_albumentations()], seed=0)
    found = [steps(image=255 * MASK, mask=MASK.astype(np.uint16)) for _ in range(40)]
    assert all(((one["image"] > 127) != one["mask"]).sum() <= 4 for one in found)
    assert 10 < sum(np.array_equal(one["mask"], MASK) for one in found) < 30

    def with_boxes(warp):
        steps = A.Compose([skindeep.Resurface(warp=warp).for_albumentations()], A.BboxParams("pascal_voc"))
        return steps(image=IMAGE, bboxes=[[4, 3, 16, 12]])["bboxes"]

    np.testing.assert_allclose(with_boxes(False), [[4, 3, 16, 12]])
    with pytest.raises(TypeError, match="warp=False"):
        with_boxes(True)


@pytest.mark.parametrize("name", ["RandConv", "GIN"])
@pytest.mark.parametrize("shape", [(1, 12, 14), (1, 10, 12, 14)])
def test_monai_seeds_it_and_keeps_its_metadata(name, shape):
    affine = torch.diag(torch.tensor([2.0, 3, 4, 1], dtype=torch.float64))
    image, label = monai.data.MetaTensor(torch.randn(shape), affine), torch.ones(shape)
    steps = monai.transforms.Compose([make(name).for_monai(["image", "array"])])
    sample, state = {"label": label, "image": image, "array": image.numpy()}, torch.get_rng_state()
    first, again, other = (steps.set_random_state(seed)(sample) for seed in (1, 1, 2))
    assert torch.equal(first["image"], again["image"]) and not torch.equal(first["image"], other["image"])
    assert torch.equal(first["image"].affine, affine) and first["label"] is label and sample["image"] is image
    assert type(first["array"]) is np.ndarray and np.array_equal(first["array"], first["image"])
    assert torch.equal(torch.get_rng_state(), state)


def test_a_monai_volume_is_convolved_along_its_depth_or_refused():
    volume = monai.data.MetaTensor(torch.zeros(1, 4, 9, 9))
    volume[0, 0, 4, 4] = 1
    found = skindeep.RandConv(3).for_monai("image")({"image": volume})["image"]
    assert (found[0] != 0).sum((1, 2)).tolist() == [9, 9, 0, 0]
    with pytest.raises(ValueError, match="dims=3"):
        skindeep.RandConv()(volume)
    with pytest.raises(ValueError, match="takes no volumes"):
        skindeep.ProRandConv().for_monai("image")({"image": volume})


def test_in_monai_a_warp_moves_the_named_masks_and_refuses_others(only_the_warp):
    sample = {"image": MASK[None].astype(np.float32), "label": monai.data.MetaTensor(MASK[None])}
    step = skindeep.Resurface(p=0.5).for_monai("image", mask_keys="label").set_random_state(0)
    found = [step(sample) for _ in range(40)]
    assert all(((one["image"] > 0.5) != one["label"].numpy()).sum() <= 4 for one in found)
    assert 10 < sum(np.array_equal(one["label"][0], MASK) for one in found) < 30
    with pytest.raises(TypeError, match="mask_keys"):
        skindeep.Resurface().for_monai("image")(sample)
