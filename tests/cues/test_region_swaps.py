import numpy as np
import pytest
import torch
from scipy.fft import dctn
from scipy.ndimage import binary_dilation

from skindeep.cues import CUES
from skindeep.transforms.regions import Box, backdrop_color, backdrop_of, depth, swap_background, widened


def random_images(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def test_grain_has_the_donors_strengths_and_its_own_signs_and_coarse_parts():
    own, donor = random_images(2, 1, 1, 19, 32)
    swapped = CUES["grain"].swap(own, donor)
    before, given, after = (
        dctn(image[0, 0, :16].numpy().reshape(2, 8, 4, 8).swapaxes(1, 2), axes=(2, 3), norm="ortho").reshape(8, 64)
        for image in (own, donor, swapped)
    )
    fine = np.add.outer(range(8), range(8)).flatten() > 1
    assert np.sort(abs(after[:, fine]), 0) == pytest.approx(np.sort(abs(given[:, fine]), 0), abs=1e-4)
    assert after[:, ~fine] == pytest.approx(before[:, ~fine], abs=1e-4)
    assert (after * before >= 0).all() and torch.equal(swapped[..., 16:, :], own[..., 16:, :])


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_border_swap_moves_the_backdrop_and_not_an_object_that_reaches_the_edge(channels):
    thing = Box(16, 16, 64, 48).mask(64, 64)
    own, donor = (torch.where(thing, a, b).expand(1, channels, -1, -1) for a, b in ((0.9, 0.1), (0.7, 0.3)))
    swapped = CUES["border"].swap(own, donor)
    backdrop = ~Box(14, 14, 64, 50).mask(64, 64)
    assert torch.equal(swapped[..., thing], own[..., thing])
    assert torch.equal(swapped[..., backdrop], donor[..., backdrop])


@pytest.mark.parametrize("thing", [Box(28, 28, 36, 36), Box(8, 0, 64, 64)])
def test_the_backdrops_color_is_found_behind_a_small_object_and_one_that_covers_most_of_the_edge(thing):
    image = torch.where(thing.mask(64, 64), 0.9, torch.tensor([0.1, 0.2, 0.3]).view(1, 3, 1, 1))
    assert backdrop_color(image)[0].tolist() == pytest.approx([0.1, 0.2, 0.3], abs=1e-5)


def test_a_picture_that_is_alike_all_over_has_no_backdrop():
    assert not backdrop_of(random_images(4, 3, 64, 64)).any()


def test_a_new_background_holds_nothing_of_either_object_and_a_donor_without_one_gives_none():
    objects = Box(2, 2, 10, 10).mask(24, 24).expand(2, 1, -1, -1)
    donors_objects = torch.stack([depth(24, 24) > 0.2, depth(24, 24) > 0])[:, None]
    own, donors = (torch.where(mask, a, b) for mask, a, b in ((objects, 1.0, 0.1), (donors_objects, 0.8, 0.3)))
    swapped = swap_background(own, donors, objects, donors_objects)
    assert torch.allclose(swapped[0], torch.where(objects[0], 1, 0.3)) and torch.equal(swapped[1], own[1])


@pytest.mark.parametrize("reach", [1, 4])
def test_a_widened_mask_is_scipys_dilation(reach):
    masks = np.random.default_rng(reach).random((2, 1, 20, 31)) < 0.01
    expected = binary_dilation(masks, np.ones((1, 1, 2 * reach + 1, 2 * reach + 1)))
    assert np.array_equal(widened(torch.from_numpy(masks), reach), expected)
