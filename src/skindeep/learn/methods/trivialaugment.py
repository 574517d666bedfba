"""TrivialAugment (Müller and Hutter, 2021): one random change of random strength for each image.

The changes and their ranges are those of torchvision's `TrivialAugmentWide`, but each works on a batch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from skindeep.cues.changes import POINTWISE_CUES
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws, on_eager_cpu
from skindeep.transforms.color import luminance
from skindeep.transforms.geometry import pixel_centers, resample

_LEVELS = 31


@dataclass
class TrivialAugment(PixelMethod):
    def perturbs(self) -> frozenset[str]:
        return POINTWISE_CUES | {"low-pass"}  # it changes saturation and sharpness

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return trivially_augmented(images, draws)


def trivially_augmented(images: Tensor, draws: Draws) -> Tensor:
    choices = draws.integers(len(CHANGES))
    strengths = draws.integers(_LEVELS, 1, 1, 1) / (_LEVELS - 1)
    strengths = torch.where(draws.chance(0.5), strengths, -strengths)
    images = images.clamp(0, 1).contiguous()
    for index, change in enumerate(CHANGES.values()):
        chosen = choices == index
        if not on_eager_cpu(images):
            images = torch.where(chosen.view(-1, 1, 1, 1), change(images, strengths), images)
        elif len(rows := chosen.nonzero()[:, 0]):
            images.index_copy_(0, rows, change(images.index_select(0, rows), strengths[rows]))
    return images


def _moved(source: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]) -> Callable[[Tensor, Tensor], Tensor]:
    """`source` says where a pixel comes from, given its y and x in pixels from the top left, and the strength."""

    def move(images: Tensor, strengths: Tensor) -> Tensor:
        (height, width), (y, x) = images.shape[2:], pixel_centers(images)
        y, x = source((y + 1) * height / 2, (x + 1) * width / 2, strengths[:, 0])
        return resample(images, 2 * y / height - 1, 2 * x / width - 1, "zeros")

    return move


def _rotated(y: Tensor, x: Tensor, strengths: Tensor) -> tuple[Tensor, Tensor]:
    angle, down, across = math.radians(135) * strengths, y - y.mean(), x - x.mean()
    return y.mean() + down * angle.cos() + across * angle.sin(), x.mean() + across * angle.cos() - down * angle.sin()


def _away_from(base: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda images, strengths: torch.lerp(base(images), images, 1 + 0.99 * strengths).clamp(0, 1)


def _gray(images: Tensor) -> Tensor:
    """Channels that are not red, green and blue count as gray images of their own."""
    return luminance(images) if images.shape[1] == 3 else images


def _smoothed(images: Tensor) -> Tensor:
    smooth = images.clone()
    if min(images.shape[2:]) > 2:
        smooth[..., 1:-1, 1:-1] = (9 * avg_pool2d(images, 3, 1) + 4 * images[..., 1:-1, 1:-1]) / 13
    return smooth


def _posterized(images: Tensor, strengths: Tensor) -> Tensor:
    levels = 2 ** (8 - 6 * strengths.abs()).round()
    return torch.minimum((images * levels).floor(), levels - 1) / levels


def _stretched(images: Tensor, _: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high > low, (images - low) / (high - low), images)


def _equalized(images: Tensor, _: Tensor) -> Tensor:
    from torchvision.transforms.v2.functional import equalize

    equalized: Tensor = equalize(images)
    return equalized


# Each takes images, and for each a strength from -1 to 1.
CHANGES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Identity": lambda images, _: images,
    "ShearX": _moved(lambda y, x, strengths: (y, x + 0.99 * strengths * y)),
    "ShearY": _moved(lambda y, x, strengths: (y + 0.99 * strengths * x, x)),
    "TranslateX": _moved(lambda y, x, strengths: (y, x - (32 * strengths).trunc())),
    "TranslateY": _moved(lambda y, x, strengths: (y - (32 * strengths).trunc(), x)),
    "Rotate": _moved(_rotated),
    "Brightness": _away_from(torch.zeros_like),
    "Color": _away_from(_gray),
    "Contrast": _away_from(lambda images: _gray(images).mean((2, 3), keepdim=True)),
    "Sharpness": _away_from(_smoothed),
    "Posterize": _posterized,
    "Solarize": lambda images, strengths: torch.where(images >= 1 - strengths.abs(), 1 - images, images),
    "AutoContrast": _stretched,
    "Equalize": _equalized,
}
