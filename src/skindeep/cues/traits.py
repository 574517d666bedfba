"""A trait is one plain fact about each image. A cue is a list of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

RAREST = 3  # a value that fewer images share can mark no class
_COMMON_VALUES = 32
# From RGB to brightness, red less green, and yellow less blue.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [0.5, 0.5, -1]], np.float32).T


@dataclass(frozen=True)
class Split:
    """The images for which one statement holds."""

    predicate: str  # follows "an image", and starts with "is" or "has"
    holds: np.ndarray


@dataclass(frozen=True)
class Category:
    values: np.ndarray  # of text; empty where the trait does not apply
    predicate: str  # with {} for the value
    topic: str = ""  # an explanation names one trait of each topic

    def counts(self, classes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The levels at which the images can be split, and for each the images of each class that it takes."""
        levels, codes, sizes = np.unique(self.values, return_inverse=True, return_counts=True)
        kept = (sizes >= RAREST) & (sizes < len(codes)) & (levels != "")
        rows = np.where(kept, np.cumsum(kept), 0)[codes]
        return levels[kept], _table(rows, int(kept.sum()) + 1, classes, count)[1:]

    def split(self, level: str, holds: bool) -> Split:
        return Split(self.predicate.format(level), self.values == level)

    @staticmethod
    def chances(levels: int) -> int:
        """How many independent tries it is to split at each of so many levels."""
        return levels

    def encoded(self, known: "Trait") -> Iterator[np.ndarray]:
        levels, sizes = np.unique(known.values, return_counts=True)
        for level in levels[np.argsort(-sizes, kind="stable")[:_COMMON_VALUES]]:
            yield self.values == level


@dataclass(frozen=True)
class Quantity:
    values: np.ndarray  # whole numbers, so that a sentence about them is exact
    predicate: str  # with {side} for one of `sides`, and {bound} for "at most 3" or "at least 4"
    sides: tuple[str, str] = ("lower", "higher")
    topic: str = ""
    is_fact: bool = False  # like a category, it owes nothing to the object

    def counts(self, classes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        levels, codes = np.unique(self.values, return_inverse=True)
        return levels[:-1], _table(codes, len(levels), classes, count).cumsum(0)[:-1]

    def split(self, level: float, holds: bool) -> Split:
        if holds:
            side, bound, images = self.sides[0], f"at most {level:z,.0f}", self.values <= level
        else:
            images = self.values > level
            side, bound = self.sides[1], f"at least {self.values[images].min():z,.0f}"
        return Split(self.predicate.format(side=side, bound=bound), images)

    @staticmethod
    def chances(levels: int) -> int:
        return levels.bit_length()  # neighboring cuts are nearly the same try

    def encoded(self, known: "Trait") -> Iterator[np.ndarray]:
        """As ranks among the known values, which needs no unit and tames outliers."""
        ordered = np.sort(known.values)
        yield (
            (np.searchsorted(ordered, self.values) + np.searchsorted(ordered, self.values, "right")) / len(ordered) / 2
        )


Trait = Category | Quantity


def color_traits(means: np.ndarray, predicate: str, topic: str = "") -> list[Trait]:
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


def _table(rows: np.ndarray, height: int, classes: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(rows * count + classes, minlength=height * count).reshape(height, count)


def encode(traits: list[Trait], known: list[Trait]) -> np.ndarray:
    """(images, features), on the scales of `known`: the same traits of the images that a learner is fitted to."""
    columns = [column for trait, other in zip(traits, known, strict=True) for column in trait.encoded(other)]
    return np.stack(columns, 1).astype(np.float32)
