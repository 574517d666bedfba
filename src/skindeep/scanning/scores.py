"""Balanced accuracy beside chance."""

from dataclasses import dataclass

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.measure.statistics import Average, Share

_SIGMAS = 4  # cross-validated scores vary more than independent draws do


@dataclass(frozen=True)
class Score:
    estimate: Estimate
    recalls: dict[int, float]
    beats_chance: bool

    @classmethod
    def at_chance(cls, classes: np.ndarray) -> "Score":
        """Of a cue that is the same in every image."""
        chance = 1 / len(classes)
        return cls(Estimate(chance, chance, chance), dict.fromkeys(classes.tolist(), chance), False)

    @property
    def lift(self) -> float:
        return self.lift_of(self.estimate.value)

    def lift_of(self, accuracy: float | None) -> float:
        """The share of the way from chance to 100%."""
        return ((accuracy or 0) * len(self.recalls) - 1) / (len(self.recalls) - 1)

    def at_lift(self, lift: float) -> float:
        return (1 + lift * (len(self.recalls) - 1)) / len(self.recalls)


def score(predicted: np.ndarray, classes: np.ndarray, units: np.ndarray) -> Score:
    """Over the images that have a prediction."""
    right, classes, units = (values[predicted >= 0] for values in (predicted == classes, classes, units))
    present, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    recalls, chance = np.bincount(codes, right) / sizes, 1 / len(present)
    # By chance alone, each unit would be right or wrong as a whole.
    _, cells, weights = np.unique(units * len(present) + codes, return_index=True, return_counts=True)
    noise = np.sqrt(chance * (1 - chance) * ((weights / sizes[codes[cells]]) ** 2).sum()) / len(present)
    members = np.split(np.argsort(codes, kind="stable"), sizes.cumsum()[:-1])
    average = Average({code: Share.of(right[rows], rows) for code, rows in enumerate(members)})
    estimate = average.estimate(np.unique(units, return_inverse=True)[1])
    beats_chance = bool(recalls.mean() - chance > _SIGMAS * noise)
    return Score(estimate, dict(zip(present.tolist(), recalls.tolist(), strict=True)), beats_chance)
