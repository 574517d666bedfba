"""Two small learners that give every class the same weight, and cross-validation."""

from collections.abc import Callable

import numpy as np

from skindeep.cues.traits import Trait, encode

_LANDMARKS = 256
_RIDGE = 0.5

# From known rows, their classes and asked rows, to a class for each asked row.
Learner = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class KernelMap:
    """From traits to a space in which a Gaussian kernel is a dot product (Nyström's method)."""

    def __init__(self, known: list[Trait]) -> None:
        self._known, features = known, encode(known, known)
        # A sample is in random order, so its first distinct rows are a random choice.
        first = np.sort(np.unique(features, axis=0, return_index=True)[1])
        self._landmarks = features[first[:_LANDMARKS]]
        self._width = 2 * float(features.var(0).sum()) or 1.0
        values, vectors = np.linalg.eigh(self._kernel(self._landmarks).astype(np.float64))
        kept = values > 1e-4
        self._whitening = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)

    def __call__(self, traits: list[Trait]) -> np.ndarray:
        return self._kernel(encode(traits, self._known)) @ self._whitening

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        squares = (rows**2).sum(1)[:, None] + (self._landmarks**2).sum(1) - 2 * rows @ self._landmarks.T
        return np.exp(-squares / self._width)


def discriminate(known: np.ndarray, classes: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Linear discriminants. After a `KernelMap` they do as well as extra trees, in a tenth of the time."""
    present, codes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.add.reduceat(known[np.argsort(codes)], sizes.cumsum() - sizes) / sizes[:, None].astype(known.dtype)
    spread = (known - means[codes]) / np.sqrt(sizes[codes] * len(sizes), dtype=known.dtype)[:, None]
    ridge = _RIDGE / len(known) * np.eye(known.shape[1], dtype=known.dtype)
    weights = np.linalg.solve(spread.T @ spread + ridge, means.T)
    return present[(asked @ weights - (means.T * weights).sum(0) / 2).argmax(1)]


def look_up(known: np.ndarray, classes: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """The class that has the largest share of its images at each value. A new value gets the first class."""
    values, codes = np.unique(np.concatenate([known, asked]), return_inverse=True)
    present, classes, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    shares = np.zeros((len(values), len(present)), np.float32)
    np.add.at(shares, (codes[: len(known)], classes), 1 / sizes[classes])
    return present[shares.argmax(1)[codes[len(known) :]]]


def cross_validate(learner: Learner, rows: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each image's class, as predicted from the other folds; -1 where its fold is -1."""
    predicted = np.full(len(rows), -1)
    for fold in np.unique(folds[folds >= 0]):
        asked, known = folds == fold, (folds != fold) & (folds >= 0)
        predicted[asked] = learner(rows[known], classes[known], rows[asked])
    return predicted
