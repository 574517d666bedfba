"""The usual scores of a classifier, under one condition."""

import math
from dataclasses import dataclass

import numpy as np

from skindeep.display.wording import listing
from skindeep.measure.observations import CLEAN, MOST_SCORED_CLASSES, Observations, needs_images
from skindeep.measure.statistics import (
    Average,
    Interval,
    Linear,
    Paired,
    Share,
    ShareOfChosen,
    Statistic,
    Unmeasured,
    Z,
    wilson,
)

CALIBRATION_BINS = 15
_NO_SCORES = Unmeasured("This audit kept no probabilities here. Audit the model again.")


def accuracy(seen: Observations, condition: str = CLEAN, label: str | None = None) -> Share:
    if label is None:
        return Share.of(seen.correct(condition))
    return Share.of(seen.correct(condition, seen.classes[label]), seen.classes[label])


def drop(seen: Observations, condition: str, label: str | None = None) -> Paired:
    rows = np.arange(len(seen)) if label is None else seen.classes[label]
    return Paired.of(seen.correct(CLEAN, rows) - seen.correct(condition, rows), rows)


def _lacks_a_class(seen: Observations, condition: str = CLEAN) -> Unmeasured | None:
    """A figure over the classes would flatter a model that fails on the one that is left out."""
    if needs := needs_images(seen.absent_in()):
        return Unmeasured(needs)
    if len(seen.classes) < 2:
        return Unmeasured("These images are all of one class, which a constant answer gets right. Add other classes.")
    sampled = set(np.unique(seen.truth[seen.under(condition).rows]).tolist())
    if missed := [label for label, rows in seen.classes.items() if seen.truth[rows[0]] not in sampled]:
        return Unmeasured(f"The probe's sample has no image of {listing(missed, 3, 'or')}. Raise its key images=.")
    return None


def balanced_accuracy(seen: Observations, condition: str = CLEAN) -> Statistic:
    return _lacks_a_class(seen, condition) or Average({name: accuracy(seen, condition, name) for name in seen.classes})


def precision(seen: Observations, label: str) -> Statistic:
    answers, output = seen.under(CLEAN), seen.truth[seen.classes[label][0]]
    rows = answers.rows[answers.outputs == output]
    if seen.absent_in() or not len(rows):
        return Unmeasured(needs_images(seen.absent_in()) or f"The model never answers {label}. See its recall.")
    return ShareOfChosen.of(seen.truth[rows] == output, rows)


def specificity(seen: Observations, label: str) -> Statistic:
    answers, output = seen.under(CLEAN), seen.truth[seen.classes[label][0]]
    others = seen.truth[answers.rows] != output
    if seen.absent_in() or not others.any():
        return Unmeasured(needs_images(seen.absent_in()) or f"All images are of {label}. Add other classes.")
    return Share.of(answers.outputs[others] != output, answers.rows[others])


@dataclass(frozen=True, eq=False)
class _Linearized(Linear):
    figure: float
    rows: np.ndarray
    moves: np.ndarray

    @property
    def value(self) -> float:
        return self.figure

    def influence(self) -> tuple[np.ndarray, np.ndarray]:
        return self.rows, self.moves


@dataclass(frozen=True, eq=False)
class _Auroc(_Linearized):
    """DeLong's variance in Wilson's interval, which stays within 0 and 1."""

    classes: list[np.ndarray]

    def interval(self, subjects: np.ndarray) -> Interval:
        # Perfect separation has no variance, so the size of the classes bounds the certainty.
        scarcity = sum(1 / len(np.unique(subjects[rows])) for rows in self.classes)
        most = 3 * len(self.classes) * (len(self.classes) - 1) / scarcity
        variance, spread = self.variance(subjects), self.figure * (1 - self.figure)
        return wilson(self.figure, min(most, spread / variance) if variance > 0 and spread > 0 else most)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each value, the share of `others` below it. A tie counts half."""
    others = np.sort(others)
    return (np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")) / (2 * len(others))


def auroc(seen: Observations, condition: str = CLEAN) -> Statistic:
    """One class against the rest, averaged over the classes."""
    answers = seen.under(condition)
    if lacking := _lacks_a_class(seen, condition):
        return lacking
    if len(seen.classes) > MOST_SCORED_CLASSES:
        return Unmeasured(f"AUROC is given for up to {MOST_SCORED_CLASSES} classes. Use balanced accuracy.")
    if answers.log_odds is None:
        return _NO_SCORES
    truth, present = seen.truth[answers.rows], np.unique(seen.truth)
    areas, moves = [], np.zeros(len(truth))
    for output, scores in zip(present, answers.log_odds.T, strict=True):
        # Where a probe has made all images alike, only rounding would rank them, and that varies with the batch.
        if np.allclose(scores, scores[0], rtol=0, atol=1e-4):
            scores = np.zeros_like(scores)
        own = truth == output
        beaten, beating = _share_below(scores[own], scores[~own]), 1 - _share_below(scores[~own], scores[own])
        areas.append(area := math.fsum(beaten) / len(beaten))
        moves[own] += (beaten - area) / len(beaten)
        moves[~own] += (beating - area) / len(beating)
    classes = [answers.rows[truth == output] for output in present]
    return _Auroc(float(np.mean(areas)), answers.rows, moves / len(present), classes)


def top_probabilities(seen: Observations, condition: str = CLEAN) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each answer: the top probability, whether it is the label's, and its bin. A threshold changes none."""
    answers = seen.under(condition)
    assert answers.score is not None
    overruled = (answers.score < 0.5) & (seen.threshold is not None)
    top = np.where(overruled, 1 - answers.score, answers.score)
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], top)
    return top, (answers.outputs == seen.truth[answers.rows]) != overruled, bins


@dataclass(frozen=True, eq=False)
class _CalibrationError(_Linearized):
    bins: np.ndarray
    errors: np.ndarray

    def interval(self, subjects: np.ndarray) -> Interval:
        half = Z * math.sqrt(self.variance(subjects) + len(np.unique(subjects[self.rows])) ** -2)
        # Noise adds to a sum of absolute values, so the lower end allows for the bins that may hold nothing else.
        excess = 0.0
        for inside in (self.bins == number for number in np.unique(self.bins)):
            noise = float(np.linalg.norm(np.bincount(subjects[self.rows[inside]], self.errors[inside])))
            excess += math.sqrt(2 / math.pi) * noise * (abs(self.errors[inside].sum()) < 2 * noise)
        return max(0, self.figure - excess - half), min(1, self.figure + half)


def calibration_error(seen: Observations, condition: str = CLEAN) -> Statistic:
    answers = seen.under(condition)
    if answers.score is None or not len(answers.rows):
        return _NO_SCORES
    top, right, bins = top_probabilities(seen, condition)
    errors = (right - top) / len(top)
    gaps = np.bincount(bins, errors)
    figure = float(np.abs(gaps).sum())
    return _CalibrationError(figure, answers.rows, np.sign(gaps)[bins] * errors - figure / len(top), bins, errors)
