import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from skindeep.causes import TRAITS


def scenes(seed, shape=(3, 32, 32)):
    coarse = torch.rand(48, shape[0], 8, 8, generator=torch.Generator().manual_seed(seed))
    return 0.2 + 0.6 * F.interpolate(coarse, shape[1:], mode="bilinear")


def first(trait, site, home):
    return next(TRAITS[trait].corrections(site, home))


def on_backdrop(images, backdrop):
    return torch.where(F.pad(torch.ones(14, 14), [9] * 4) > 0, 0.4 + images / 4, backdrop)


@pytest.mark.parametrize("shape", [(3, 32, 32), (1, 28, 28), (3, 9, 70), (4, 16, 16), (3, 2, 2)])
@pytest.mark.parametrize("trait", TRAITS)
def test_corrections_give_valid_images_and_treat_each_by_itself(trait, shape):
    images = scenes(2, shape)[:3]
    for site, home in ((scenes(0, shape)[:5], scenes(1, shape)[:5]), (torch.zeros(1, *shape), torch.ones(1, *shape))):
        for correction in TRAITS[trait].corrections(site, home):
            together = correction.change(images)
            assert together.shape == images.shape
            assert together.min() >= -1e-6 and together.max() <= 1 + 1e-6
            assert (correction.change(images[1:2]) - together[1:2]).abs().mean() < 1e-3


@pytest.mark.parametrize(
    ("trait", "shift", "words"),
    [
        ("tone", lambda x: x**2.5, "darker"),
        ("tone", lambda x: 0.35 + 0.3 * x, "less contrast"),
        ("color", lambda x: x * torch.tensor([0.5, 0.5, 1.2]).view(3, 1, 1), "bluer"),
        ("color", lambda x: torch.lerp(x, x.mean(1, keepdim=True), 0.6), "paler"),
        ("sharpness", lambda x: torch.tensor(ndimage.gaussian_filter(x, (0, 0, 0.8, 0.8))), "blurrier"),
    ],
)
def test_a_known_change_is_named_and_undone_on_other_images(trait, shift, words):
    correction, images = first(trait, shift(scenes(0)), scenes(1)), scenes(2)
    assert words in correction.description
    assert (correction.change(shift(images)) - images).abs().mean() < 0.5 * (shift(images) - images).abs().mean()


def test_a_shaded_wall_is_named_and_painted_behind_the_object():
    y, x = np.mgrid[-1:1:32j, -1:1:32j]
    wall = torch.tensor(0.9 - 0.15 * (x * x + y * y)).float()
    correction = first("backdrop", on_backdrop(scenes(0), 0.0), on_backdrop(scenes(1), wall))
    assert correction.description == "The site's backdrop is black, and yours is light gray."
    assert (correction.change(on_backdrop(scenes(2), 0.0)) - on_backdrop(scenes(2), wall)).abs().mean() < 0.02


@pytest.mark.parametrize("trait", TRAITS)
def test_like_sets_are_said_to_differ_in_nothing(trait):
    for correction in TRAITS[trait].corrections(scenes(0), scenes(1)):
        assert correction.description.startswith("The model does better")


def test_gray_sets_get_no_color():
    assert not list(TRAITS["color"].corrections(*(scenes(seed, (1, 32, 32)).expand(-1, 3, -1, -1) for seed in (0, 1))))
