"""Where the images themselves differ by class. Only there can a patch pull, so this guides the search at no pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from scipy.special import betaincinv
from torch import Tensor

from skindeep.data.reader import to_float
from skindeep.transforms.regions import Box

_LONGEST_SIDE, _CHUNK = 128, 16
_BY_CHANCE = 1e-5  # for one pixel
_CLEAR = 8  # times a map's noise: a peak above this counts too
_VIEWS = ("color", "detail", "contrast")
_FAINTEST_IMPRINT, _ALONE = 0.03, 8  # its strength, and that over the strength of anything near
_OPAQUE = 0.85  # no part of a real object is this alike within its class
_OUTLINE = 0.25  # a spot ends where it has fallen to this share of its peak


class Spot(NamedTuple):
    box: Box
    strength: float  # the share of the variance at its peak that the class explains
    is_imprinted: bool  # the same pixels recur there: exactly, or with no other difference near


@dataclass(frozen=True)
class ClassDifferences:
    """For color, fine detail and contrast: maps of the share of each pixel's variance that the class explains."""

    maps: np.ndarray
    chance: float  # the most that chance is likely to explain
    size: tuple[int, int]  # of the images
    shrink: int  # from the images to the maps

    @classmethod
    def among(cls, pixels: Tensor, truth: np.ndarray) -> "ClassDifferences":
        size = pixels.shape[2], pixels.shape[3]
        shrink = -(-max(size) // _LONGEST_SIDE)
        count, classes = len(truth), len(np.unique(truth))
        between, total, squares = (torch.zeros(()) for _ in range(3))
        for label in np.unique(truth):
            own, of_class = np.flatnonzero(truth == label), torch.zeros(())
            for start in range(0, len(own), _CHUNK):
                images = to_float(pixels[own[start : start + _CHUNK]])
                views = _views(F.avg_pool2d(images, shrink, ceil_mode=True))
                of_class, squares = of_class + views.sum(0), squares + views.square().sum(0)
            between, total = between + of_class.square() / len(own), total + of_class
        # A gray level of variance is added, so that rounding in a flat area explains nothing.
        explained, variance = ((sums - total.square() / count).sum(1) for sums in (between, squares))
        shares = _blurred(explained / (variance + count * 255**-2), 3)
        chance = betaincinv(max(1, classes - 1) / 2, max(1, count - classes) / 2, 1 - _BY_CHANCE)
        return cls(shares.numpy(), float(chance), size, shrink)

    def spots(self, within: Box) -> Iterator[Spot]:
        """In each map, the connected area around its highest point within a box. It may reach far past that."""
        top, left = within.top // self.shrink, within.left // self.shrink
        for view, shares in zip(_VIEWS, self.maps, strict=True):
            part = shares[top : -(-within.bottom // self.shrink), left : -(-within.right // self.shrink)]
            row, column = np.add(np.unravel_index(part.argmax(), part.shape), (top, left))
            peak, floor = float(part.max()), float(np.median(shares))
            noise = 1.5 * float(np.median(abs(shares - floor)))  # about a standard deviation
            if peak <= min(self.chance, floor + _CLEAR * noise):
                continue
            high = shares >= min(peak, floor + _OUTLINE * (peak - floor))
            # Near pieces are joined, as the letters of a word are.
            pieces, _ = ndimage.label(ndimage.maximum_filter(high, 1 + 2 * max(1, min(shares.shape) // 40)))
            places = np.argwhere(high & (pieces == pieces[row, column]))
            corners = np.concatenate([places.min(0), places.max(0) + 1]) * self.shrink
            rival = _rival(shares, places) - floor - 2 * noise
            is_alone = peak - floor > max(_FAINTEST_IMPRINT, _ALONE * rival)
            is_imprinted = view != "contrast" and (is_alone or peak > max(_OPAQUE, self.chance))
            yield Spot(Box(*corners.tolist()).grown(0, *self.size), peak - floor, is_imprinted)


def _rival(shares: np.ndarray, places: np.ndarray) -> float:
    box, side = Box(*places.min(0), *(places.max(0) + 1)), min(shares.shape)
    others = shares.copy()
    others[box.grown(3, *shares.shape).slices] = 0  # the views and the maps are blurred by this much
    return float(others[box.grown(3 + side // 4, *shares.shape).slices].max())


def _views(images: Tensor) -> Tensor:
    """(N, 3, C, H, W). A faint mark shows in the detail, and one whose pattern varies in the contrast."""
    detail = images - _blurred(images, 5)
    return torch.stack([images - 0.5, detail, _blurred(detail.abs(), 3)], 1)


def _blurred(images: Tensor, side: int) -> Tensor:
    """The mean over a square, by shifted sums, which on a CPU are faster than pooling."""
    height, width = images.shape[-2:]
    padded = F.pad(images, [side // 2] * 4, "replicate")
    rows = reduce(torch.add, (padded[..., shift : shift + height, :] for shift in range(side)))
    return reduce(torch.add, (rows[..., shift : shift + width] for shift in range(side))) / side**2
