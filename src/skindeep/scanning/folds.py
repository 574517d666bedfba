"""Images that are not independent form a unit, and a unit stays in one fold."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skindeep.scanning.copies import CopyIndex

FOLDS = 5
FEWEST_IMAGES, FEWEST_UNITS = 5, 3  # of a class that a learner is tested on
_LARGE_CLUSTER = 8


def _connect(pairs: np.ndarray, count: int) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]


def find_units(signatures: np.ndarray, classes: np.ndarray, subjects: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The unit of each image, and how many near-copies had to be left apart."""
    pairs = CopyIndex(signatures).pairs(signatures)
    clusters = _connect(pairs, len(classes))
    # If much of a class is one picture, holding it out would hide whatever marks that class.
    _, cells, sizes = np.unique(clusters * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    fills_class = (sizes[cells] >= _LARGE_CLUSTER) & (3 * sizes[cells] > np.bincount(classes)[classes])
    apart = np.isin(clusters, clusters[fills_class])
    pairs = pairs[~apart[pairs[:, 0]]]
    if subjects is not None:
        _, first, owners = np.unique(subjects, return_index=True, return_inverse=True)
        pairs = np.concatenate([pairs, np.stack([np.arange(len(classes)), first[owners]], 1)])
    return _connect(pairs, len(classes)), int(apart.sum())


def representatives(units: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """One image for each class of each unit."""
    return np.unique(units * (classes.max() + 1) + classes, return_index=True)[1]


def deal_folds(units: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The fold of each image, such that each class is spread evenly; -1 for a class that is too small."""
    sizes = np.bincount(classes)
    tested = (sizes >= FEWEST_IMAGES) & (np.bincount(classes[representatives(units, classes)]) >= FEWEST_UNITS)
    folds, loads = np.full(len(units), -1), np.zeros((len(sizes), FOLDS))
    if tested.sum() < 2:
        return folds
    images = np.flatnonzero(tested[classes])
    images = images[np.argsort(units[images], kind="stable")]
    for unit in sorted(np.split(images, np.flatnonzero(np.diff(units[images])) + 1), key=len, reverse=True):
        labels = classes[unit]
        folds[unit] = fold = loads[labels].sum(0).argmin()
        np.add.at(loads[:, fold], labels, 1 / sizes[labels])
    return folds
