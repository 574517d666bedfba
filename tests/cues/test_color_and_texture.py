import numpy as np
import pytest
import torch

from skindeep.cues import CUES
from skindeep.cues.ranks import stable_order
from skindeep.cues.texture import texture_of

swap_color, swap_texture = CUES["color"].swap, CUES["texture"].swap
LUMA = np.array([0.299, 0.587, 0.114])


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def stripes(vertical, horizontal):
    cycles = (vertical * torch.arange(32)[:, None] + horizontal * torch.arange(32)) / 32
    return 0.05 * torch.sin(2 * torch.pi * cycles).expand(1, 3, 32, 32)


def square():
    image = torch.zeros(1, 3, 32, 32)
    image[..., 10:22, 10:22] = 1
    return image


@pytest.mark.parametrize("size", [(8, 8), (5, 9)])
def test_a_color_swap_keeps_luminance_and_takes_the_chroma_of_the_same_rank(size):
    image, donor = (noise(3, *size, seed=seed) for seed in (0, 1))
    own, given = (x.flatten(1).numpy() for x in (image, donor))
    expected = np.empty_like(own)
    for mine, theirs in zip(np.argsort(LUMA @ own), np.argsort(LUMA @ given), strict=True):
        expected[:, mine] = LUMA @ own[:, mine] + given[:, theirs] - LUMA @ given[:, theirs]
    np.testing.assert_allclose(swap_color(image[None], donor[None])[0].flatten(1), expected, atol=1e-3)


@pytest.mark.parametrize("swap", [swap_color, swap_texture])
@pytest.mark.parametrize("channels", [1, 3])
def test_an_image_that_is_its_own_donor_is_unchanged(swap, channels):
    images = noise(2, channels, 13, 18)
    torch.testing.assert_close(swap(images, images), images)


@pytest.mark.parametrize("wave", [(0, 8), (7, 0), (6, 9), (-10, 5)])
def test_stripes_are_texture(wave):
    assert (texture_of(0.5 + stripes(*wave)) - stripes(*wave)).norm() < 0.1 * stripes(*wave).norm()


def test_an_outline_is_not_texture():
    assert texture_of(square()).square().sum() < 0.01 * square().square().sum()


def test_a_texture_swap_erases_the_images_own_stripes_and_brings_the_donors():
    own, given = stripes(0, 12), stripes(9, 9)
    swapped = swap_texture(0.2 * square() + own, 0.5 + given) - 0.2 * square()
    shares = [float((swapped * pattern).sum() / pattern.square().sum()) for pattern in (own, given)]
    assert shares == pytest.approx([0, 1], abs=0.15)


def test_the_quick_order_is_torchs_with_ties_signs_and_both_zeros():
    values = (noise(3, 2, 500) - 0.5).round(decimals=1)
    assert torch.equal(stable_order(values), values.argsort(dim=-1, stable=True))
