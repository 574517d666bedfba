import pytest
import torch
from torchvision.transforms.v2 import functional

from skindeep.transforms.base import Draws
from skindeep.transforms.color import jitter, random_gray


def draws(count):
    return Draws(count, torch.device("cpu"), torch.Generator().manual_seed(0))


@pytest.mark.parametrize("channels", [1, 3])
def test_jitter_equals_torchvisions_steps(channels):
    images = torch.rand(12, channels, 7, 9, generator=torch.Generator().manual_seed(1))
    amounts = draws(12).uniform(4, low=-0.5, high=0.5).tolist()
    for image, found, amount in zip(images, jitter(images, 0.5, draws(12)), amounts, strict=True):
        image = functional.adjust_contrast(functional.adjust_brightness(image, 1 + amount[0]), 1 + amount[1])
        image = functional.adjust_hue(functional.adjust_saturation(image, 1 + amount[2]), amount[3])
        torch.testing.assert_close(found, image, atol=1e-3, rtol=0)


def test_random_gray_turns_its_share_of_the_images():
    images = torch.rand(1000, 3, 2, 2, generator=torch.Generator().manual_seed(1))
    found = random_gray(images, 0.2, draws(1000))
    turned = (found != images).flatten(1).any(1)
    assert turned.float().mean() == pytest.approx(0.2, abs=0.04)
    torch.testing.assert_close(found[turned], functional.rgb_to_grayscale(images[turned], 3), atol=2e-4, rtol=0)
