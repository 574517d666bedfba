"""Figures computed from images, each with its 95% interval and its paired difference.

`subjects` numbers the subject of each image of the set from 0. Subjects are what is drawn at random, and their images
come along. A `series` holds a value for each image, and NaN for one that was not evaluated.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from skindeep.core.estimate import Estimate

Z = 1.959963984540054
Interval = tuple[float, float]
_ROUNDS = 1000


class Statistic:
    @property
    def lacking(self) -> dict[str, str]:
        """For the entry that holds a figure without a value: under `needs`, why, and what would settle it."""
        return {}

    @property
    def value(self) -> float | None:
        return None

    def interval(self, subjects: np.ndarray) -> Interval:
        raise NotImplementedError

    def minus(self, earlier: Self) -> "Statistic":
        """`earlier` is the same figure, for another model on the same rows."""
        raise NotImplementedError

    def estimate(self, subjects: np.ndarray) -> Estimate:
        if (value := self.value) is None:
            return Estimate()
        low, high = self.interval(subjects)
        return Estimate(value, min(value, float(low)), max(value, float(high)))


@dataclass(frozen=True)
class Unmeasured(Statistic):
    needs: str

    @property
    def lacking(self) -> dict[str, str]:
        return {"needs": self.needs}


@dataclass(frozen=True, eq=False)
class Resampled(Statistic):
    """Any function of the rows, with the percentile interval of a bootstrap over subjects."""

    function: Callable[[np.ndarray], float]
    images: int

    @property
    def value(self) -> float | None:
        value = float(self.function(np.arange(self.images)))
        return value if math.isfinite(value) else None

    def interval(self, subjects: np.ndarray) -> Interval:
        random, count, rows = np.random.default_rng(0), subjects.max() + 1, np.arange(self.images)
        times = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(_ROUNDS))
        low, high = np.nanquantile([self.function(rows.repeat(drawn[subjects])) for drawn in times], [0.025, 0.975])
        return low, high

    def minus(self, earlier: "Resampled") -> Statistic:
        return Resampled(lambda rows: self.function(rows) - earlier.function(rows), self.images)


class Linear(Statistic):
    """A figure that each image moves by a known amount, so that resampling subjects has a closed form."""

    def influence(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and how far each moves the figure."""
        raise NotImplementedError

    def by_subject(self, subjects: np.ndarray) -> np.ndarray:
        rows, moves = self.influence()
        return np.bincount(subjects[rows], moves, subjects.max() + 1)

    def variance(self, subjects: np.ndarray) -> float:
        return float(np.square(self.by_subject(subjects)).sum())

    def minus(self, earlier: Self) -> Statistic:
        return _Difference(self, earlier)


@dataclass(frozen=True, eq=False)
class _Difference(Statistic):
    """From the two intervals and their correlation (Zou and Donner, 2008)."""

    last: Linear
    first: Linear

    @property
    def value(self) -> float | None:
        last, first = self.last.value, self.first.value
        return None if last is None or first is None else last - first

    def interval(self, subjects: np.ndarray) -> Interval:
        a, b = self.last.by_subject(subjects), self.first.by_subject(subjects)
        correlation = float(a @ b / scale) if (scale := np.linalg.norm(a) * np.linalg.norm(b)) else 0.0
        (last, last_low, last_high), (first, first_low, first_high) = np.array(
            [self.last.estimate(subjects), self.first.estimate(subjects)]
        )

        def reach(x: float, y: float) -> float:
            return math.sqrt(max(0, x * x + y * y - 2 * correlation * x * y))

        down, up = reach(last - last_low, first_high - first), reach(last_high - last, first - first_low)
        return last - first - down, last - first + up


@dataclass(frozen=True, eq=False)
class Mean(Linear):
    """Of any number for each image."""

    rows: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, series: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """If `rows` are given, `series` holds just those."""
        evaluated = np.isfinite(series)
        return cls(np.flatnonzero(evaluated) if rows is None else rows[evaluated], series[evaluated].astype(float))

    @property
    def value(self) -> float | None:
        return float(self.values.sum() / len(self.values)) if len(self.values) else None

    def influence(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows, (self.values - self.values.mean()) / len(self.values)

    def interval(self, subjects: np.ndarray) -> Interval:
        from scipy.special import stdtrit

        freedom = max(1, len(np.unique(subjects[self.rows])) - 1)
        half = stdtrit(freedom, 0.975) * math.sqrt(self.variance(subjects) * (freedom + 1) / freedom)
        return self.values.mean() - half, self.values.mean() + half

    def minus(self, earlier: Self) -> Statistic:
        return Mean(*self._differences(earlier))

    def _differences(self, earlier: Self) -> tuple[np.ndarray, np.ndarray]:
        rows, own, other = np.intersect1d(self.rows, earlier.rows, assume_unique=True, return_indices=True)
        return rows, self.values[own] - earlier.values[other]

    def independent_images(self, subjects: np.ndarray) -> float:
        """How many unrelated images would give as exact a mean: the count over Kish's design effect."""
        count = len(self.rows)
        if subjects.max() + 1 == len(subjects):
            return count
        sizes = np.bincount(subjects[self.rows])
        typical = float(sizes @ sizes) / count
        # A quarter of a subject that goes the other way, so that where all agree, subjects count and not images.
        together = self.variance(subjects) * count**2 + typical**2 / 4
        apart = self.values.var() * count + typical / 4
        return count / max(1, together / apart)


def wilson(share: float, count: float) -> Interval:
    center = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(max(0, share * (1 - share)) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return max(0.0, center - half), min(1.0, center + half)


class Share(Mean):
    """Of zeros and ones, with Wilson's score interval."""

    def interval(self, subjects: np.ndarray) -> Interval:
        return wilson(self.values.mean(), self.independent_images(subjects))

    def minus(self, earlier: Self) -> Statistic:
        return Paired(*self._differences(earlier))


class ShareOfChosen(Share):
    """Where the model's own answers choose the rows, as for precision, so that two models have different ones."""

    def minus(self, earlier: Self) -> Statistic:
        return _Difference(self, earlier)


def agresti_min(mean: float, mean_square: float, count: float, z: float = Z) -> Interval:
    """It adds half an image to each of the four outcomes, so that no disagreement among few images is not certainty."""
    total, padded = mean * count, count + 2
    half = z * (mean_square * count + 1 - total**2 / padded) ** 0.5 / padded
    return total / padded - half, total / padded + half


@dataclass(frozen=True, eq=False)
class Paired(Mean):
    """Of a difference between right and wrong answers for each image, with the interval of Agresti and Min (2005)."""

    bound: float = 1.0
    z: float = Z

    def interval(self, subjects: np.ndarray) -> Interval:
        mean, mean_square = float(self.values.mean()), float(np.square(self.values).mean())
        low, high = agresti_min(mean, mean_square, self.independent_images(subjects), self.z)
        return max(-self.bound, low), min(self.bound, high)

    def minus(self, earlier: Self) -> Statistic:
        return Paired(*self._differences(earlier), 2 * self.bound, max(self.z, earlier.z))


def mean_of_independent(estimates: Sequence[Estimate], widening: float = 1.0) -> Estimate:
    values, lows, highs = np.array(estimates, float).T
    mean, scale = float(values.mean()), widening / len(estimates)
    return Estimate(mean, mean - math.hypot(*(values - lows)) * scale, mean + math.hypot(*(highs - values)) * scale)


class Average(Statistic):
    """Of means over separate images, each counting alike: balanced accuracy is that of the recalls."""

    def __init__(self, parts: Mapping[Hashable, Mean], lowest: float = 0.0) -> None:
        self.parts, self.lowest = {key: part for key, part in parts.items() if len(part.rows)}, lowest

    @property
    def value(self) -> float | None:
        return math.fsum(part.values.mean() for part in self.parts.values()) / len(self.parts) if self.parts else None

    def interval(self, subjects: np.ndarray) -> Interval:
        parts, widening = self.parts.values(), 1.0
        # A subject with images in several parts ties those together.
        if subjects.max() + 1 < len(subjects) and (apart := sum(part.variance(subjects) for part in parts)):
            together = np.square(sum(part.by_subject(subjects) for part in parts)).sum()
            widening = math.sqrt(max(1, together / apart))
        _, low, high = mean_of_independent([part.estimate(subjects) for part in parts], widening)
        return max(self.lowest, low or 0), min(1, high or 0)

    def minus(self, earlier: "Average") -> Statistic:
        shared = (key for key in self.parts if key in earlier.parts)
        return Average({key: Paired(*self.parts[key]._differences(earlier.parts[key])) for key in shared}, -1)


def difference(last: Statistic, first: Statistic) -> Statistic:
    return last if last.value is None else first if first.value is None else last.minus(first)
