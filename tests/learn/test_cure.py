"""The changes that `cure` makes."""

from contextlib import nullcontext
from io import BytesIO

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.transforms.v2.functional import pil_to_tensor, to_pil_image

import skindeep
from skindeep.core.hardware import autocast
from skindeep.cues import CUES
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.base import Context
from skindeep.learn.methods.cure import CURES, GENERAL
from skindeep.transforms import scene
from skindeep.transforms.base import Draws
from tests.learn.tiny import CPU, make_loop


def draws(count):
    return Draws(count, CPU, torch.Generator().manual_seed(0))


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(1))


def changed_by(spec, images, unlabelled=0):
    classifier, recipe = make_loop().trainer.classifier, parse_method(spec).careful()
    context = Context(classifier, draws(len(images)), autocast(CPU, "fp32"), unlabelled=unlabelled)
    return classifier.denormalize(
        recipe.augment(recipe.stage(classifier.normalize(images), lambda x: x, context), context)
    )


def test_the_patch_is_the_neighbors_and_the_rest_stays():
    images = noise(4, 3, 16, 20)
    expected = images.clone()
    expected[..., :4, 10:] = images.roll(1, 0)[..., :4, 10:]
    torch.testing.assert_close(changed_by("cure:color=false,texture=false,patch=0-0.5-0.25-1", images), expected)


def test_the_same_fourth_is_spared_by_every_change():
    images = noise(8, 3, 16, 16)
    changed = changed_by("cure:border=true,light=true,spare=true", images)
    assert ((changed - images).abs().amax((1, 2, 3)) < 1e-5).tolist() == [False, False, False, True] * 2


def test_the_spared_fourth_is_neither_cropped_nor_turned():
    trainer = make_loop(method="cure:light=true,spare=true", crop=0.3, turn=True).trainer
    pixels, _, rows = next(trainer.store.fetch([np.arange(8)]))
    moved = trainer.objective.staged(pixels, rows, draws(8))[0] != trainer.objective.inputs(pixels, rows)
    assert moved.flatten(1).any(1).tolist() == [True, True, True, False] * 2


def test_unlabelled_images_lend_their_scenes_and_keep_their_own():
    images = torch.full((12, 3, 32, 32), 0.5)
    images[:9, :, 8:24, 8:24] = 0.9
    images[9:] = torch.tensor([0.1, 0.6, 0.1]).view(3, 1, 1)
    changed = changed_by("cure:color=false,texture=false,border=true", images, unlabelled=3)
    torch.testing.assert_close(changed[9:], images[9:])
    assert changed[:9, :, 0].mean((0, 2)).argmax() == 1 and (changed[:9, :, 0] != 0.5).all()


def test_a_backdrop_is_replaced_and_its_object_stays():
    images = torch.tensor([0.9, 0.1, 0.1]).view(3, 1, 1).repeat(2, 1, 48, 48)
    images[1] = images[1].roll(2, 0)
    images[..., 12:36, 12:36] = torch.tensor([0.1, 0.6, 0.1]).view(3, 1, 1)
    same = (changed_by("cure:color=false,texture=false,border=true", images) - images).abs().amax(1) < 1e-5
    assert same[:, 14:34, 14:34].all() and not same[:, :10].any() and not same[:, :, 38:].any()


def test_masks_reach_the_swap_before_any_crop_or_flip(tmp_path):
    masks = np.zeros((6, 16, 19), np.uint8)
    masks[:, 2:8, 1:6] = 255
    images = np.where(masks[..., None] > 0, 255, 20 * np.arange(6)[:, None, None, None]).repeat(3, 3).astype(np.uint8)
    np.savez(tmp_path / "a.npz", images=images, labels=np.arange(6) % 3, masks=masks)
    method = "cure:color=false,texture=false,background=true"
    trainer = make_loop(data=f"{tmp_path}/a.npz#mask=masks", method=method, flip=True).trainer
    pixels, _, rows = next(trainer.store.fetch([np.arange(6)]))
    shown = trainer.classifier.denormalize(trainer.objective.staged(pixels, rows, draws(6))[0]).mul(255).round()
    assert (shown == 255).sum((1, 2, 3)).tolist() == [90] * 6
    assert shown[:, 0, -1, 9].tolist() == [100, 0, 20, 40, 60, 80]
    with pytest.raises(skindeep.InputError, match="needs masks"):
        make_loop(method=method)


@pytest.mark.parametrize(
    "spec", ["skindeep", "cure:color=false,border=true,grain=true,cast=true,light=true,resurface=true"]
)
def test_gray_images_stay_gray(spec):
    images = noise(8, 1, 24, 24).expand(-1, 3, -1, -1)
    changed = changed_by(spec, images)
    assert (changed - changed[:, :1]).abs().max() < 1e-4 and (changed - images).abs().mean() > 0.05


def test_the_cure_of_grain_compresses_the_swap_at_pillows_qualities_from_3_to_16():
    images, donors = (0.25 + noise(80, 3, 16, 16) / 2).chunk(2)
    swapped, cured = CUES["grain"].swap(images, donors).clamp(0, 1), CUES["grain"].cure.apply(images, donors, draws(40))

    def quality(before, after):
        for tried in range(3, 17):
            to_pil_image((255 * before).round().byte()).save(file := BytesIO(), "JPEG", quality=tried)
            if torch.equal(pil_to_tensor(Image.open(file)) / 255, after):
                return tried

    found = [*map(quality, swapped, cured)]
    assert None not in found and min(found) < 5 and max(found) > 12
    assert "jpeg" in parse_method("cure:grain=true").perturbs


def test_a_cast_is_the_donors_means_and_contrast():
    images, donors = noise(2, 3, 8, 8), noise(4, 3, 8, 8)[2:] * 0.3 + noise(2, 3, 1, 1)
    swapped = scene.swap_cast(images, donors)
    torch.testing.assert_close(swapped.mean((2, 3)), donors.mean((2, 3)))
    torch.testing.assert_close(swapped.var((2, 3)).mean(1), donors.var((2, 3)).mean(1))
    assert np.corrcoef(swapped[0, 0].flatten(), images[0, 0].flatten())[0, 1] == pytest.approx(1)


class OnlyOnTheDevice(TorchDispatchMode):
    """A tensor on the meta device has no value to read, and a CUDA graph cannot copy one from the host either."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        assert not any(isinstance(each, torch.Tensor) and each.ndim and not each.is_meta for each in arguments), (
            function
        )
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("key", [*CURES, *GENERAL])
def test_a_cure_claims_to_suit_a_cuda_graph_only_if_it_never_goes_through_the_host(key):
    recipe = parse_method(f"cure:{key}={'0-0-0.5-0.5' if key == 'patch' else 'true'},spare=true")
    classifier, inputs = make_loop().trainer.classifier.to("meta"), torch.empty(8, 3, 16, 16, device="meta")
    context = Context(classifier, Draws(8, inputs.device), nullcontext(), objects=inputs[:, :1] > 0)
    assert recipe.suits_graph == (key != "grain")
    with OnlyOnTheDevice(), nullcontext() if recipe.suits_graph else pytest.raises((AssertionError, RuntimeError)):
        assert recipe.augment(recipe.stage(inputs, lambda unmoved: unmoved, context), context).shape == inputs.shape


@pytest.mark.parametrize(
    ("spec", "message"),
    [("cure:boder=true", "Did you mean 'border'"), ("cure:color=false,texture=false", "changes nothing")],
)
def test_a_cure_that_is_misspelled_or_empty_is_refused(spec, message):
    with pytest.raises(skindeep.InputError, match=message):
        parse_method(spec)
