"""A way in which all the images of a site may differ from those at home."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

Change = Callable[[Tensor], Tensor]  # of floats in [0, 1], (N, C, H, W). It treats each image by itself

FITTED_ON = 40  # images, where each takes some work
_GRID, _PIXELS_AT_A_TIME = 32, 8 * 224**2


class Correction(NamedTuple):
    change: Change
    description: str  # of the difference that it undoes, as a sentence


class Trait(NamedTuple):
    name: str
    action: str  # what its corrections do, as the subject of "wins back 12 points"
    # From some images of the site and of home, the ways to make the first look like the second, the plainest first.
    corrections: Callable[[Tensor, Tensor], Iterator[Correction]]
    recolors: bool = False  # such traits can stand in for one another


def changed(images: Tensor, changes: Sequence[Change]) -> Tensor:
    """A few at a time, since a change may take many times their memory."""
    parts = images.split(max(1, _PIXELS_AT_A_TIME // images[0, 0].numel()))
    for change in changes:
        parts = tuple(map(change, parts))
    return torch.cat(parts)


def thinned(images: Tensor) -> Tensor:
    """Every few pixels, which is enough for statistics of their values."""
    return images[..., :: max(1, images.shape[2] // _GRID), :: max(1, images.shape[3] // _GRID)]


def blurred(images: Tensor, reach: int) -> Tensor:
    return F.avg_pool2d(F.pad(images, [reach] * 4, "replicate"), 2 * reach + 1, 1)
