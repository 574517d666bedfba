"""The corners and the rim of the picture: backdrops, frames, padding and tags."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skindeep.cues.traits import Quantity, Trait
from skindeep.cues.views import SIDE
from skindeep.scanning.backdrop import Backdrops, corners, find_backdrops, without_objects
from skindeep.scanning.cues.base import Cue, in_chunks, score_of
from skindeep.scanning.cues.color import OPPONENTS, color_traits
from skindeep.scanning.marks import Bars
from skindeep.scanning.sample import Sample

_CORNER, _RIM = 8, 2  # pixels of a thumbnail
_CORNERS, _EDGES = ("top left", "top right", "bottom left", "bottom right"), ("top", "bottom", "left", "right")
_PLAIN_IMAGES, _PLAIN_CLASSES = 0.85, 0.75
_ONE_COLOR_BELOW = 0.25  # the lift of the backdrop's color alone


def _statistics(thumbnails: np.ndarray) -> np.ndarray:
    """(images, 4 corners and 4 edges, 3 colors and the contrast)."""
    inner = slice(_CORNER, -_CORNER)
    edges = [
        thumbnails[:, :_RIM, inner],
        thumbnails[:, -_RIM:, inner],
        thumbnails[:, inner, :_RIM],
        thumbnails[:, inner, -_RIM:],
    ]
    parts = [
        (part.astype(np.float32) @ OPPONENTS).reshape(len(part), -1, 3) for part in corners(thumbnails, _CORNER) + edges
    ]
    return np.stack([np.column_stack([part.mean(1), part[..., 0].std(1)]) for part in parts], 1)


def _grain(thumbnails: np.ndarray) -> np.ndarray:
    """In the second smoothest corner, in tenths of a level."""
    gray = np.stack(corners(thumbnails, 5), 1) @ OPPONENTS[:, 0]
    return (10 * np.sort(np.abs(np.diff(np.diff(gray, axis=2), axis=3)).mean((2, 3)), 1)[:, 1]).round()


def _frame(thumbnails: np.ndarray) -> np.ndarray:
    """The sharpest step in brightness that runs along two opposite edges, at one depth."""
    inner, steps = slice(_CORNER, -_CORNER, 4), []
    for view in (thumbnails, thumbnails.swapaxes(1, 2)):
        gray = np.stack([view[:, : _CORNER + 2, inner], view[:, : -_CORNER - 3 : -1, inner]]) @ OPPONENTS[:, 0]
        steps.append(np.median(np.abs(gray[:, :, 2:] - gray[:, :, :-2]), 3).min(0).max(1))
    return np.maximum(*steps).round()


def _backdrop_traits(backdrops: Backdrops) -> list[Trait]:
    return color_traits(backdrops.colors @ OPPONENTS, "has a {side} backdrop", "backdrop")


class Border(Cue):
    title = "the border"
    bars = Bars(lift=1 / 3, gap=0.8, exclusive=2 / 3)
    advice = (
        "A model can learn the setting in place of the object. Photograph every class in the same settings, or crop "
        "away frames and tags. Test on images from another place, and run skindeep audit to see whether your model "
        "takes the cue."
    )
    caption = "examples, each inside its enlarged border"

    @cached_property
    def _backdrops(self) -> Backdrops:
        return find_backdrops(self.sample.thumbnails)

    @cached_property
    def _has_one_backdrop(self) -> bool:
        """Whether the classes lie on one plain backdrop, so that whatever else reaches the edge is the object."""
        sample, backdrops = self.sample, self._backdrops
        plain_shares = np.bincount(sample.classes, backdrops.plain) / np.bincount(sample.classes)
        if (plain_shares >= _PLAIN_IMAGES).mean() < _PLAIN_CLASSES:
            return False
        if not len(sample.tested):
            return True
        found = score_of(_backdrop_traits(backdrops), sample)
        return found.lift < _ONE_COLOR_BELOW or not found.beats_chance

    def _cleared(self, thumbnails: np.ndarray, backdrops: Backdrops) -> np.ndarray:
        return without_objects(thumbnails, backdrops) if self._has_one_backdrop else thumbnails

    def measure(self, sample: Sample) -> list[Trait]:
        backdrops = self._backdrops if sample is self.sample else find_backdrops(sample.thumbnails)
        statistics, grains, frames = [], [], []
        for thumbnails, *parts in zip(*map(in_chunks, (sample.thumbnails, *backdrops)), strict=True):
            cleared = self._cleared(thumbnails, Backdrops(*parts))
            statistics.append(_statistics(cleared))
            grains.append(_grain(cleared))
            frames.append(_frame(cleared))
        found, traits = np.concatenate(statistics).round().transpose(1, 0, 2), _backdrop_traits(backdrops)
        traits.append(
            Quantity(np.concatenate(grains), "has a {side} backdrop (grain {bound})", ("smoother", "rougher"))
        )
        traits.append(
            Quantity(
                np.concatenate(frames),
                "has a {side} line along two opposite edges (a step of {bound})",
                ("fainter", "sharper"),
            )
        )
        for values, name in zip(found[:4], _CORNERS, strict=True):
            traits += color_traits(values[:, :3], f"has a {{side}} {name} corner")
            traits.append(
                Quantity(values[:, 3], f"has a {{side}} {name} corner (contrast {{bound}})", ("plainer", "busier"))
            )
        for values, name in zip(found[4:], _EDGES, strict=True):
            traits += color_traits(values[:, :3], f"has a {{side}} {name} edge")[:1]
            traits.append(
                Quantity(values[:, 3], f"has a {{side}} {name} edge (contrast {{bound}})", ("plainer", "busier"))
            )
        return traits

    def notes(self) -> Iterator[str]:
        if self._has_one_backdrop:
            yield (
                "The classes share one plain backdrop, so whatever reaches from the middle to the edge was taken "
                "for the object and left out. A mark that touches the object was left out with it."
            )

    def isolate(self, images: np.ndarray) -> np.ndarray:
        thumbnails = self.sample.thumbnails[images]
        cleared = self._cleared(thumbnails, Backdrops(*(part[images] for part in self._backdrops)))
        quarter = SIDE // 4
        lines = np.interp(
            np.arange(SIDE), [0, quarter, SIDE - quarter, SIDE], [0, _CORNER, SIDE - _CORNER, SIDE]
        ).astype(int)
        pictures = cleared[:, lines[:, None], lines]
        pictures[:, quarter:-quarter, quarter:-quarter] = thumbnails[:, ::2, ::2]
        return pictures
