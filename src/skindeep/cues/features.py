"""A feature is one plain fact about each image. What the scan sees of a cue is a list of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

_COMMON_VALUES = 32
# From RGB to brightness, red less green, and yellow less blue.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [0.5, 0.5, -1]], np.float32).T


@dataclass(frozen=True)
class Category:
    values: np.ndarray  # of text; empty where the feature does not apply
    predicate: str  # follows "an image", starts with "is" or "has", and has {} for the value
    topic: str = ""  # an explanation names one feature of each topic
    is_fact = True  # it owes nothing to the object, so a little of it flags a class

    def cuts(self, rows: np.ndarray, classes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ways to cut these rows in two, and for each how many images of each class lie `within` it."""
        levels, table = _tally(self.values[rows], classes, count)
        return levels[levels != ""], table[levels != ""]

    def within(self, cut: Any) -> np.ndarray:
        return self.values == cut

    def statement(self, cut: Any, within: bool) -> tuple[str, np.ndarray]:
        """What to say of a class on this side of the cut, and the images of which it is true."""
        return self.predicate.format(cut), self.within(cut)

    def encoded(self, known: "Feature") -> Iterator[np.ndarray]:
        """A learner's features, on the scale of the same feature of the images that it is fitted to."""
        levels, sizes = np.unique(known.values, return_counts=True)
        return map(self.within, levels[np.argsort(-sizes, kind="stable")[:_COMMON_VALUES]])


@dataclass(frozen=True)
class Quantity:
    values: np.ndarray  # best whole numbers, so that a sentence about them is exact
    predicate: str  # with {side} for one of `sides`, and {bound} for "at most 3" or "at least 4"
    sides: tuple[str, str] = ("lower", "higher")
    topic: str = ""
    is_fact: bool = False

    def cuts(self, rows: np.ndarray, classes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        levels, table = _tally(self.values[rows].astype(float), classes, count)
        return (levels[:-1] + levels[1:]) / 2, table.cumsum(0)[:-1]

    def within(self, cut: Any) -> np.ndarray:
        return self.values <= cut

    def statement(self, cut: Any, within: bool) -> tuple[str, np.ndarray]:
        images = self.within(cut) == within
        end = float(self.values[images].max() if within else self.values[images].min())
        bound = f"at {'most' if within else 'least'} {end:{'z,.0f' if end.is_integer() else '.3g'}}"
        return self.predicate.format(side=self.sides[not within], bound=bound), images

    def encoded(self, known: "Feature") -> Iterator[np.ndarray]:
        """As ranks among the known values, which needs no unit and tames outliers."""
        ordered = np.sort(known.values)
        yield (ordered.searchsorted(self.values) + ordered.searchsorted(self.values, "right")) / len(ordered) / 2


Feature = Category | Quantity


def color_features(means: np.ndarray, predicate: str, topic: str = "") -> list[Feature]:
    """Of (images, 3) opponent colors. The predicate has {side} for an adjective."""
    scales = [
        ("brightness", "darker", "lighter"),
        ("red less green", "greener", "redder"),
        ("yellow less blue", "bluer", "yellower"),
    ]
    return [
        Quantity(values, f"{predicate} ({scale} {{bound}})", (low, high), topic)
        for values, (scale, low, high) in zip(means.round().T, scales, strict=True)
    ]


def _tally(values: np.ndarray, classes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    levels, codes = np.unique(values, return_inverse=True)
    return levels, np.bincount(codes * count + classes, minlength=len(levels) * count).reshape(-1, count)
