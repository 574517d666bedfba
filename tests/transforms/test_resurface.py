import numpy as np
import pytest
import torch

import skindeep
from skindeep.transforms.base import Draws
from skindeep.transforms.geometry import random_warp
from skindeep.transforms.spectrum import random_field, random_tilt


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
    foreign = (random_warp(numbers.expand(-1, 1, 16, 16), draws(200)) - numbers).abs() > 0.5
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
