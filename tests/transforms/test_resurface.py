import numpy as np
import pytest
import torch
from torch.nn.functional import grid_sample
from torch.utils._pytree import tree_leaves
from torchvision import tv_tensors
from torchvision.transforms import v2

import skindeep
from skindeep.transforms.base import Draws
from skindeep.transforms.geometry import draw_warp, resample, within_border
from skindeep.transforms.spectrum import hermitian, random_field, random_tilt


def draws(count):
    return Draws(count, torch.device("cpu"), torch.Generator().manual_seed(0))


def test_an_outline_stays_in_place_while_color_and_polarity_often_change():
    images = torch.full((400, 3, 24, 24), -1.0)
    images[:, 0, :, 12:] = 1
    views = skindeep.Resurface(warp=False, generator=torch.Generator().manual_seed(0))(images)
    steepest = views[..., 4:20].diff(dim=3).abs().mean((1, 2)).argmax(1) + 4
    assert ((steepest - 11).abs() <= 3).float().mean() > 0.9
    redder = (views[:, 0, :, 16:] - views[:, 0, :, :8]).mean((1, 2)) > 0
    assert 0.4 < redder.float().mean() < 0.8
    assert 0.05 < (views == images).flatten(1).all(1).float().mean() < 0.15


def test_a_flat_image_gives_finite_values():
    assert skindeep.Resurface()(torch.zeros(50, 3, 9, 9)).isfinite().all()


def test_the_warp_leaves_the_center_to_the_image_and_only_the_sides_to_its_neighbor():
    numbers = torch.arange(200.0).view(-1, 1, 1, 1)
    images = numbers.expand(-1, 1, 16, 16)
    foreign = (draw_warp(images, draws(200)).of_images(images) - numbers).abs() > 0.5
    assert not foreign[..., 7:9, 7:9].any() and 0.3 < foreign.flatten(1).any(1).float().mean() < 0.6


def test_a_tilt_keeps_the_phase_and_the_mean_and_at_most_doubles_a_wave():
    images = torch.rand(100, 1, 12, 15, generator=torch.Generator().manual_seed(1))
    gains = np.fft.fft2(random_tilt(images, 0.2, 1, draws(100))) / np.fft.fft2(images)
    assert np.abs(gains.imag).max() < 1e-2 and gains[..., 0, 0].real == pytest.approx(1, abs=1e-4)
    assert -0.01 < gains.real.min() < 0.1 and 1.5 < gains.real.max() < 2.01


def test_clouds_have_unit_variance_and_fall_off_with_frequency():
    clouds = random_field(2, 32, 32, draws(500), steepest=1).numpy()
    amplitude = np.abs(np.fft.fft2(clouds)).mean((0, 1))
    assert clouds.std((2, 3)) == pytest.approx(1, abs=1e-3)
    assert amplitude[0, 3] / amplitude[0, 12] == pytest.approx(4, rel=0.1)


@pytest.mark.parametrize("shape", [(8, 8), (7, 9), (6, 5), (5, 2), (1, 1)])
def test_clouds_come_from_the_spectrum_of_a_real_image(monkeypatch, shape):
    invert, given = torch.fft.irfft2, []
    monkeypatch.setattr(torch.fft, "irfft2", lambda spectrum, s: given.append(spectrum) or invert(spectrum, s=s))
    random_field(2, *shape, draws(3), steepest=2)
    np.testing.assert_allclose(np.fft.rfft2(np.fft.irfft2(given[0], shape)), given[0], atol=1e-5)
    any_spectrum = torch.view_as_complex(draws(1).normal(*given[0].shape, 2)[0])
    np.testing.assert_allclose(
        invert(hermitian(any_spectrum, shape[1]), s=shape), np.fft.irfft2(any_spectrum, shape), atol=1e-5
    )


def test_clamped_positions_equal_border_padding():
    images, (y, x) = draws(3).uniform(2, 5, 8), draws(3).uniform(2, 9, 9, low=-1.5, high=1.5).unbind(1)
    torch.testing.assert_close(
        resample(images, *within_border(images, y, x), "zeros"), resample(images, y, x, "border")
    )


def resurface(**options):
    return skindeep.Resurface(generator=torch.Generator().manual_seed(0), **options)


@pytest.mark.parametrize("axes", [(), (2,)])
def test_a_mask_moves_as_its_image_does_with_the_neighbors_parts(axes):
    images, labels = draws(40).uniform(3, 12, 20), torch.arange(40)
    masks = torch.arange(images[:, 0].numel()).view(40, 1, 12, 20)
    given = tv_tensors.Mask((masks.repeat(1, *axes, 1, 1) if axes else masks[:, 0]) + (1 << 40))
    views, target = resurface()(images, {"masks": given, "labels": labels})
    assert torch.equal(views, resurface()(images)) and target["labels"] is labels
    found = target["masks"]
    assert (type(found), found.dtype, found.shape) == (tv_tensors.Mask, torch.int64, given.shape)

    warp = draw_warp(images, draws(40))
    own, other = (
        grid_sample(source.float(), torch.stack([x, warp.y], -1), "nearest", "reflection", False)
        for source, x in ((masks, warp.x), (masks.roll(1, 0), warp.neighbor_x))
    )
    assert warp.at_sides.any()
    assert (found.view(40, -1, 12, 20) - (1 << 40) == torch.where(warp.at_sides, other, own)).float().mean() > 0.999


def test_in_a_compose_the_mask_stays_on_its_object(monkeypatch):
    monkeypatch.setattr(skindeep.Resurface, "_repainted", lambda _, batch, draws: batch)
    mask = torch.zeros(48, 48, dtype=torch.bool)
    mask[8:24, 4:20] = True
    steps = v2.Compose([resurface()])
    for _ in range(10):
        view, moved, label = steps(tv_tensors.Image(mask.float()), tv_tensors.Mask(mask), 3)
        assert ((view[0] > 0.5) != moved).sum() <= 4 < (moved != mask).sum() and label == 3


@pytest.mark.parametrize(
    "target",
    [
        tv_tensors.BoundingBoxes([[1, 1, 4, 4]], format="XYXY", canvas_size=(8, 8)),
        {"points": [tv_tensors.KeyPoints([[1, 1]], canvas_size=(8, 8))]},
        {"boxes": torch.zeros(2, 4)},
        torch.zeros(8, 8),
        np.zeros((8, 8)),
        tv_tensors.Mask(torch.zeros(4, 4)),
    ],
)
def test_what_cannot_be_warped_is_refused_and_passes_without_the_warp(target):
    with pytest.raises((TypeError, ValueError), match="warp=False|Expected a mask of the shape"):
        resurface()(torch.zeros(3, 8, 8), target)
    (passed,) = tree_leaves(resurface(warp=False)(torch.zeros(3, 8, 8), target)[1])
    assert passed is tree_leaves(target)[0]
