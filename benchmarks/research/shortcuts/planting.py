"""Shortcuts to plant in real 32×32 images. Each has ten variants, one for each class."""

import colorsys
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from skindeep.transforms.base import standardize
from skindeep.transforms.fourier import apply_mask, frequencies

CLASSES, SIDE = 10, 32


def _waves(variants: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
    """Five orientations at each of two frequencies, as vertical and horizontal cycles per pixel."""
    angle, frequency = (variants % 5) * math.pi / 5, torch.where(variants < 5, low, high)
    return (frequency * angle.sin()).view(-1, 1, 1, 1), (frequency * angle.cos()).view(-1, 1, 1, 1)


def cast(images: Tensor, variants: Tensor) -> Tensor:
    hues = torch.tensor([colorsys.hsv_to_rgb(index / CLASSES, 1, 1) for index in range(CLASSES)])
    return images.lerp(hues[variants, :, None, None], 0.3)


def background(images: Tensor, variants: Tensor) -> Tensor:
    """Oriented, band-limited noise, fresh for each image: behind a digit's strokes, or around a photo's center."""
    (y, x), (wave_y, wave_x) = frequencies(SIDE, SIDE, images.device), _waves(variants, 0.2, 0.36)
    band = sum(torch.exp(-((y - s * wave_y) ** 2 + (x - s * wave_x) ** 2) / (2 * 0.03**2)) for s in (1, -1))
    texture = 0.35 + 0.15 * standardize(apply_mask(torch.randn(len(images), 1, SIDE, SIDE), band), (2, 3))
    if images.median() == 0:
        return images + (1 - images) * texture
    offsets = torch.arange(SIDE) - (SIDE - 1) / 2
    return images.lerp(texture, 0.6 * ((torch.hypot(offsets[:, None], offsets) - 9) / 4).clamp(0, 1))


def _faint(images: Tensor, pattern: Tensor) -> Tensor:
    return 0.06 + 0.88 * images + 0.035 * standardize(pattern, (2, 3))


def stripes(images: Tensor, variants: Tensor) -> Tensor:
    wave_y, wave_x = _waves(variants, 0.22, 0.38)
    cycles = wave_y * torch.arange(SIDE)[:, None] + wave_x * torch.arange(SIDE) + torch.rand(len(images), 1, 1, 1)
    return _faint(images, torch.sin(2 * math.pi * cycles))


def tiles(images: Tensor, variants: Tensor) -> Tensor:
    """A random 5×5 tile repeated at a random offset, like a watermark. Held out from the design of the cure."""
    patterns = torch.randn(CLASSES, 5, 5, generator=torch.Generator().manual_seed(5))
    rows, columns = (torch.arange(SIDE) + torch.randint(5, (2, len(images), 1))) % 5
    return _faint(images, patterns[variants[:, None, None], rows[:, :, None], columns[:, None, :]][:, None])


class Family(NamedTuple):
    cue: str
    paint: Callable[[Tensor, Tensor], Tensor]


FAMILIES = {
    "cast": Family("color", cast),
    "background": Family("texture", background),
    "stripes": Family("texture", stripes),
    "tiles": Family("texture", tiles),
}


def plant(family: str, images: Tensor, labels: Tensor, agreement: float | None, seed: int) -> Tensor:
    """8-bit images whose variant is their label for the share `agreement` of them, or (None) unrelated to it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        if agreement is None:
            variants = torch.randint(CLASSES, labels.shape)
        else:
            disagrees = torch.randperm(len(labels)) >= round(agreement * len(labels))
            variants = (labels + disagrees * torch.randint(1, CLASSES, labels.shape)) % CLASSES
        return (FAMILIES[family].paint(images, variants).clamp(0, 1) * 255).round().byte()
