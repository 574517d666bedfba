"""Which images a correction is fitted on, and which score it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.data.reader import to_float
from skindeep.data.sampling import sample_order
from skindeep.measure.observations import CLEAN, rows_by_value
from skindeep.measure.statistics import Average, Paired, Share
from skindeep.measure.survey import Survey

_ENOUGH_SUBJECTS = 20


@dataclass(frozen=True)
class Labelled:
    """A whole set in random order, with the model's results. Only the pixels that are needed are read."""

    truth: np.ndarray
    right: np.ndarray
    subjects: np.ndarray  # numbered from 0
    read: Callable[[np.ndarray], Tensor]

    @classmethod
    def of(cls, survey: Survey) -> "Labelled":
        seen, order = survey.seen, survey.order
        right = seen.under(CLEAN).outputs == seen.truth
        return cls(
            seen.truth[order],
            right[order],
            seen.subjects[order],
            lambda rows: torch.cat([to_float(part) for part in survey.pixels(order[rows])]),
        )

    def images(self, rows: np.ndarray) -> Tensor:
        return to_float(self.read(rows))

    @cached_property
    def _units(self) -> np.ndarray:
        """What is split and resampled: subjects. A few say nothing of others, so a gain is then about these alone.

        A subject's images of one class still stay together, since they may be near-copies.
        """
        if self.subjects.max() + 1 >= _ENOUGH_SUBJECTS:
            return self.subjects
        return np.unique(self.subjects * (self.truth.max() + 1) + self.truth, return_inverse=True)[1]

    def balanced_accuracy(self, classes: np.ndarray) -> Estimate:
        parts = {self.truth[rows[0]]: Share(rows, self.right[rows].astype(float)) for rows in rows_by_value(self.truth)}
        return Average({label: parts[label] for label in classes}).estimate(self._units)

    def gain(self, rows: np.ndarray, after: np.ndarray, before: np.ndarray) -> Estimate:
        """In balanced accuracy, from which of these rows were right."""
        _, classes, sizes = np.unique(self.truth[rows], return_inverse=True, return_counts=True)
        changes, weights = after.astype(float) - before, sizes.mean() / sizes[classes]
        # Classes are not drawn at random, so their differences are no noise. A class of few units hardly shows its own.
        units = np.bincount(np.unique([classes, self._units[rows]], axis=1)[0])
        usual = np.bincount(classes, changes) / sizes * (units - 1) / (units + 1)
        freedom = np.sum(1 / units) ** 2 / np.sum(1 / units**3)  # Satterthwaite's: a rare class leaves few degrees
        values = (changes - usual[classes]) * weights + usual.mean()
        return Paired(rows, values, z=stdtrit(freedom, 0.975)).estimate(self._units)

    def in_turns(self, rows: np.ndarray) -> np.ndarray:
        """So that any first part holds the classes evenly."""
        return rows[sample_order(np.arange(len(rows)), self.truth[rows])]

    def matching(self, truth: np.ndarray) -> np.ndarray:
        """A row for each of these labels, so that a difference between two sets is not one of their classes."""
        rows = np.empty(len(truth), int)
        for at in rows_by_value(truth):
            rows[at] = np.resize(np.flatnonzero(self.truth == truth[at[0]]), len(at))
        return rows

    def split(self, rows: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows to search on, from a third of each class's units, and the rows of other units to score on."""
        units = self._units[rows] if np.ptp(self.subjects[rows]) else rows
        firsts = np.sort(np.unique(units, return_index=True)[1])
        by_class = units[firsts[np.argsort(self.truth[rows[firsts]], kind="stable")]]
        searched = self.in_turns(rows[np.isin(units, by_class[1::3])])[:most]
        return searched, rows[~np.isin(units, units[np.isin(rows, searched)])]

    def typical(self, rows: np.ndarray, count: int) -> np.ndarray:
        """As many of each class as can be, with its share of errors, so that a gain can be set against the fall."""
        chosen = self.truth[self.in_turns(rows)[:count]]
        parts, random = [], np.random.default_rng(0)
        for label, size in zip(*np.unique(chosen, return_counts=True), strict=True):
            own = rows[self.truth[rows] == label]
            errors_first = own[np.argsort(self.right[own], kind="stable")]
            steps = (np.arange(size) + random.random()) * len(own) / size
            parts.append(errors_first[steps.astype(int)])
        return np.concatenate(parts)
