from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from skindeep import RadialFilter, RandomMask
from skindeep.transforms.fourier import random_masks

shapes = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 21), st.integers(1, 21))


def noise(shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(1))


def masked(images, mask):
    return np.fft.ifft2(np.fft.fft2(images.double().numpy()) * mask).real


def centered_disc(height, width, radius):
    """The paper's mask, drawn on the shifted spectrum."""
    rows, columns = np.ogrid[:height, :width]
    return np.fft.ifftshift((rows - height // 2) ** 2 + (columns - width // 2) ** 2 <= radius**2)


@given(shapes, st.sampled_from([0, 1, 2.5, 4.25, 5, 11, 1e12]))
def test_the_radial_filter_follows_the_papers_formula(shape, radius):
    images = noise(shape)
    np.testing.assert_allclose(
        RadialFilter(radius)(images), masked(images, centered_disc(*shape[2:], radius)), atol=1e-5
    )


@given(shapes, st.sampled_from([0.1, 0.25, 11 / 32, 0.5]))
def test_a_frequency_cuts_at_the_same_fineness_along_both_axes(shape, frequency):
    images = noise(shape)
    disc = np.hypot(np.fft.fftfreq(shape[2])[:, None], np.fft.fftfreq(shape[3])) <= frequency + 1e-12
    np.testing.assert_allclose(RadialFilter(frequency=frequency)(images), masked(images, disc), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "modes"), [({"radius": 11}, 377), ({"frequency": 11 / 32}, 377), ({"radius": 4.25}, 61)]
)
def test_the_papers_radii_keep_the_known_number_of_modes(options, modes):
    impulse = torch.zeros(1, 32, 32)
    impulse[0, 0, 0] = 1
    assert np.abs(np.fft.fft2(RadialFilter(**options)(impulse).numpy())).round().sum() == modes


@given(shapes, st.sampled_from([0, 0.1, 0.5, 1]), st.integers(0, 9))
def test_the_random_mask_is_the_real_part_of_the_papers_result(shape, p, seed):
    images, mask = noise(shape), torch.rand(shape[1:], generator=torch.Generator().manual_seed(seed)) >= p
    np.testing.assert_allclose(RandomMask(p, seed)(images), masked(images, mask.numpy()), atol=1e-5)


def test_a_batch_of_many_chunks_is_filtered_whole():
    images = noise((500, 3, 32, 32))
    np.testing.assert_allclose(RadialFilter(11)(images), masked(images, centered_disc(32, 32, 11)), atol=1e-5)


def first_masks(count, *arguments, **options):
    return torch.cat(list(islice(random_masks(*arguments, **options), count)))


def test_the_shares_of_kept_halved_and_removed_modes():
    masks = first_masks(64, (3, 32, 32), 0.1, seed=0)
    assert [float((masks == gain).float().mean()) for gain in (1, 0.5, 0)] == pytest.approx(
        [0.81, 0.18, 0.01], abs=0.01
    )


def test_only_a_protected_mask_always_keeps_the_mean():
    assert first_masks(8, (3, 8, 8), 0.5, 0, protect_mean=True)[..., 0, 0].all()
    assert not first_masks(8, (3, 8, 8), 0.5, 0)[..., 0, 0].all()


def test_one_filter_serves_changing_sizes_and_radii():
    low_pass = RadialFilter(2)
    for shape, radius in (((3, 8, 8), 2), ((3, 9, 7), 2), ((3, 9, 7), 3)):
        low_pass.radius, images = radius, noise(shape)
        np.testing.assert_allclose(low_pass(images), masked(images, centered_disc(*shape[1:], radius)), atol=1e-5)


def test_a_filter_first_used_in_inference_mode_still_passes_gradients():
    low_pass, images = RadialFilter(2), noise((1, 1, 6, 5)).double()
    with torch.inference_mode():
        low_pass(images)
    assert torch.autograd.gradcheck(low_pass, images.requires_grad_())


@pytest.mark.parametrize(
    "make", [RadialFilter, lambda: RadialFilter(-1), lambda: RadialFilter(1, frequency=0.1), lambda: RandomMask(1.5)]
)
def test_bad_options_are_refused(make):
    with pytest.raises(ValueError, match="found"):
        make()
