"""Which cue the model takes the class from.

Each image gets the color, or the texture, of a donor. The pull of a cue is the accuracy with a donor of the same class
minus that with a donor of another class. The damage that swapping does is in both terms, and cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from skindeep.measure.observations import Predictions
from skindeep.measure.probes.base import Held, SampleProbe, Shape, Trial
from skindeep.measure.statistics import evaluated, paired, proportion
from skindeep.transforms.swap import swap_color, swap_texture

SWAPS = {"color": swap_color, "texture": swap_texture}
# A cue is flagged when the whole interval of its pull lies above this. See docs/results.md for how it was set.
THRESHOLDS = {"color": 0.2, "texture": 0.15}


def choose_donors(truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions that have both kinds of donor, and for each a donor of its own class and one of another."""
    order = np.argsort(truth, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(truth[order])) + 1)
    random, start, columns = np.random.default_rng(seed), 0, [np.empty((3, 0), np.int64)]
    for group in groups:
        if 1 < len(group) < len(truth):
            # Drawn from `order` with this class's stretch left out.
            others = random.integers(len(truth) - len(group), size=len(group))
            columns.append(np.stack([group, np.roll(group, 1), order[others + len(group) * (others >= start)]]))
        start += len(group)
    table = np.concatenate(columns, 1)
    positions, same, other = table[:, np.argsort(table[0])]
    return positions, same, other


@dataclass(frozen=True)
class Reliance(SampleProbe):
    resembles = frozenset(SWAPS)

    def trials(self, held: Held, spec: str) -> list[Trial]:
        positions, same, other = choose_donors(held.truth, held.seed)

        def swapped(swap: Callable[[Tensor, Tensor], Tensor], donors: np.ndarray) -> Callable[[slice], Tensor]:
            return lambda part: swap(held.images(positions[part]), held.images(donors[part])).clamp(0, 1)

        return [
            Trial(f"{spec}/{cue}/{kind}", positions, swapped(swap, donors), donors, shown=kind == "other")
            for cue, swap in SWAPS.items()
            for kind, donors in (("same", same), ("other", other))
        ]

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        return {("reliance", cue, "pull"): np.subtract(*_outcomes(predictions, spec, cue)) for cue in SWAPS}

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        summary = {}
        for cue in SWAPS:
            same, other = _outcomes(predictions, spec, cue)
            pulls = same - other
            summary[cue] = _verdict(pulls, cue) | {
                "threshold": THRESHOLDS[cue],
                "same_class_accuracy": proportion(same).value,
                "other_class_accuracy": proportion(other).value,
                "per_class": {label: _verdict(pulls[rows], cue) for label, rows in predictions.classes()},
            }
        return summary


def _outcomes(predictions: Predictions, spec: str, cue: str) -> tuple[np.ndarray, np.ndarray]:
    return predictions.correct(f"{spec}/{cue}/same"), predictions.correct(f"{spec}/{cue}/other")


def _verdict(pulls: np.ndarray, cue: str) -> dict[str, Any]:
    pull = paired(pulls)
    flagged = None if pull.interval is None else pull.interval[0] > THRESHOLDS[cue]
    return pull.named("pull") | {"flagged": flagged, "images": evaluated(pulls)}
