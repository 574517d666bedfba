"""95% intervals. A series holds one value per image, and NaN for an image that was not evaluated."""

import math
from typing import Any, NamedTuple

import numpy as np

Z = 1.959963984540054


class Estimate(NamedTuple):
    value: float | None
    interval: list[float] | None

    def named(self, key: str, interval_key: str = "interval") -> dict[str, Any]:
        return {key: self.value, interval_key: self.interval}

    def as_difference(self) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {"value": self.value, "low": low, "high": high}


def evaluated(series: np.ndarray) -> int:
    return int(np.isfinite(series).sum())


def proportion(series: np.ndarray) -> Estimate:
    """Wilson's score interval."""
    if not (count := evaluated(series)):
        return Estimate(None, None)
    share = float(np.nansum(series)) / count
    center = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return Estimate(share, [max(0.0, min(share, center - half)), min(1.0, max(share, center + half))])


def paired(differences: np.ndarray, bound: float = 1.0) -> Estimate:
    """The mean of per-image differences, with the interval of Agresti and Min (2005).

    It adds half an image to each of the four outcomes, so that no disagreement among few images is not certainty.
    """
    if not (count := evaluated(differences)):
        return Estimate(None, None)
    total, squares, padded = float(np.nansum(differences)), float(np.nansum(differences**2)), count + 2
    half = Z * math.sqrt(squares + 1 - total**2 / padded) / padded
    return Estimate(total / count, [max(-bound, total / padded - half), min(bound, total / padded + half)])


def gap(series: np.ndarray) -> float:
    """The highest minus the lowest accuracy; `series` is (conditions, images)."""
    return float(np.ptp(series.mean(1)))


def gap_difference(first: np.ndarray, last: np.ndarray, rounds: int = 2000) -> Estimate:
    """By a paired bootstrap, which resamples the counts of each pattern of right and wrong answers."""
    patterns, counts = np.unique(np.concatenate([first, last]).T, axis=0, return_counts=True)
    resampled = np.random.default_rng(0).multinomial(counts.sum(), counts / counts.sum(), rounds)
    before, after = np.split(resampled @ patterns / counts.sum(), [len(first)], axis=1)
    low, high = np.quantile(np.ptp(after, axis=1) - np.ptp(before, axis=1), [0.025, 0.975])
    value = gap(last) - gap(first)
    return Estimate(value, [min(value, float(low)), max(value, float(high))])
