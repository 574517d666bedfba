"""Region swaps: give an image one part of a donor, and keep the rest."""

from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.transforms.color import luminance

# Backdrops are found on a grid of this side, from colors in this many steps for each channel.
_GRID, _LEVELS = 32, 10
# Depths, as in `depth`: the backdrop's colors are learned from the rim, and the object's from the core.
_RIM, _CORE = 1 / 16, 1 / 3


class Box(NamedTuple):
    """In pixels, without its bottom row and right column."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def grown(self, margin: int, height: int, width: int) -> "Box":
        top, left = max(0, self.top - margin), max(0, self.left - margin)
        return Box(top, left, min(height, self.bottom + margin), min(width, self.right + margin))

    def mask(self, height: int, width: int) -> Tensor:
        inside = torch.zeros(height, width, dtype=torch.bool)
        inside[self.slices] = True
        return inside


def depth(height: int, width: int, *, device: torch.device | None = None) -> Tensor:
    """How far each pixel lies from the nearest edge, as a share of the side: from 0 to 1/2."""
    rows, columns = (0.5 - ((torch.arange(n, device=device) + 0.5) / n - 0.5).abs() for n in (height, width))
    return torch.minimum(rows[:, None], columns)


def swap_region(batch: Tensor, donors: Tensor, region: Tensor) -> Tensor:
    return torch.where(region.to(batch.device), donors, batch)


def _color_shares(batch: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels of a coarse grid, and how common the color of each is along the rim and in the core."""
    small = F.interpolate(batch, (_GRID, _GRID), mode="bilinear", antialias=True)
    small = (small if small.shape[1] == 3 else luminance(small)).flatten(2)
    steps = (small * _LEVELS).long().clamp(0, _LEVELS - 1)
    channels, depths = steps.shape[1], depth(_GRID, _GRID, device=batch.device).flatten()
    colors = (steps * _LEVELS ** torch.arange(channels, device=batch.device)[:, None]).sum(1)
    levels = torch.arange(_LEVELS, device=batch.device)
    # A color also counts for the steps beside it. Whole numbers add up alike in any order, and so in any batch.
    likeness = (5 - 3 * (levels[:, None] - levels).abs()).clamp(min=0).float()

    def share_in(part: Tensor) -> Tensor:
        counts = small.new_zeros(len(batch), _LEVELS**channels)
        counts = counts.scatter_add_(1, colors, part.to(small.dtype).expand_as(colors)).view(-1, *[_LEVELS] * channels)
        for _ in range(channels):
            counts = counts.movedim(1, -1) @ likeness
        return counts.flatten(1).gather(1, colors) / (part.sum() * 5**channels)

    return small, share_in(depths < _RIM), share_in(depths > _CORE)


def backdrop_of(batch: Tensor) -> Tensor:
    """True outside the core wherever a color is about twice as common along the rim as in the core.

    So an object that reaches the edge is no part of it, and a picture that the object fills has none.
    """
    _, rim, core = _color_shares(batch)
    belief = F.interpolate((rim / (rim + core + 0.02)).view(-1, 1, _GRID, _GRID), batch.shape[2:], mode="bilinear")
    return (belief > 0.65) & (depth(*batch.shape[2:], device=batch.device) < _CORE)


def backdrop_color(batch: Tensor) -> Tensor:
    """(N, C): the median of the rim's pixels whose color is most in excess there. Every image has one."""
    pixels, rim, core = _color_shares(batch)
    excess = (rim - core / 2).masked_fill(depth(_GRID, _GRID, device=batch.device).flatten() >= _RIM, -1)
    return pixels.masked_fill((excess < excess.amax(1, keepdim=True))[:, None], torch.nan).nanmedian(2).values


def widened(masks: Tensor, reach: int) -> Tensor:
    """Boolean masks, grown by so many pixels in each direction. On a CPU, max pooling is many times slower."""
    (height, width), padded = masks.shape[2:], F.pad(masks, [reach] * 4)
    rows = reduce(torch.logical_or, (padded.narrow(2, start, height) for start in range(2 * reach + 1)))
    return reduce(torch.logical_or, (rows.narrow(3, start, width) for start in range(2 * reach + 1)))


def swap_background(batch: Tensor, donors: Tensor, objects: Tensor, donors_objects: Tensor) -> Tensor:
    """Keep the object, and take the rest from the donor. The masks are (N, 1, H, W), and true on the object.

    The donor's object is painted over with its mirrored background, or else with that background's mean color.
    """
    margin = max(1, min(batch.shape[2:]) // 56)  # resizing smears an object past its mask
    clear = ~widened(donors_objects, margin)
    area = clear.sum((2, 3), keepdim=True)
    scenery = ((donors * clear).sum((2, 3), keepdim=True) / area.clamp(min=1)).expand_as(donors)
    for axes in ((2, 3), (2,), (3,), ()):
        scenery = torch.where(clear.flip(axes), donors.flip(axes), scenery)
    return torch.where(objects | (area == 0), batch, scenery)
