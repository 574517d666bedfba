"""Which signatures are copies of each other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skindeep.copies.signatures import FREQUENCIES, as_records, directions

NEIGHBORS = 12
_SEARCHED, _BATCH = 16, 1024
_BLURS = np.exp(-np.outer([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12], (FREQUENCIES / 20) ** 2)).astype(np.float32)


class Clusters(NamedTuple):
    """A number from 0 for each image, which follows from the images' content and not from their order."""

    near: np.ndarray  # shared by copies of any kind, and by copies of those
    exact: np.ndarray  # shared by images with the same pixels


def pairs(asked: Sequence[bytes], known: Sequence[bytes]) -> np.ndarray:
    """Rows of (index in `asked`, index of its nearest copy in `known`), for each asked image that has one."""
    nearest = nearest_copies(as_records(asked), as_records(known))
    found = np.flatnonzero(nearest >= 0)
    return np.stack([found, nearest[found]], 1)


def clusters(signatures: Sequence[bytes], reach: float = 1) -> Clusters:
    """The copies within one set. A `reach` above 1 also joins images that narrowly miss being copies."""
    records = as_records(signatures)
    _, first, exact = np.unique(records["digest"], return_index=True, return_inverse=True)
    return Clusters(components(len(first), _links(records[first], records[first], reach))[exact], exact)


def components(count: int, links: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def nearest_copies(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each asked record, the index of its nearest known copy, or -1."""
    nearest = np.full(len(asked), -1)
    if len(known):
        digests, first = np.unique(known["digest"], return_index=True)
        links = _links(asked, known[first], 1)[::-1]
        nearest[links[:, 0]] = first[links[:, 1]]
        exact = np.isin(asked["digest"], digests)
        nearest[exact] = first[np.searchsorted(digests, asked["digest"][exact])]
    return nearest


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Once the sharper image is blurred to fit, as resizing would blur it."""
    one, other = directions(first), directions(second)
    blurs = _BLURS[:, : one.shape[-1]].T
    products = (one * other) @ blurs
    fit = np.maximum(*(products / np.sqrt(np.maximum(waves**2 @ blurs**2, 1e-9)) for waves in (one, other))).max(-1)
    return np.sqrt(np.maximum(2 - 2 * fit, 0))


def _links(asked: np.ndarray, known: np.ndarray, reach: float) -> np.ndarray:
    found = [np.empty((0, 2), int)]
    tree = KDTree(directions(known, _SEARCHED))
    ranks, slack = range(1, min(NEIGHBORS, len(known)) + 1), max(2, (len(known) / 1000) ** (1 / 3))
    for start in range(0, len(asked), _BATCH):
        batch = asked[start : start + _BATCH]
        neighbors = tree.query(directions(batch, _SEARCHED), ranks, eps=slack)[1]
        one, other = batch[:, None], known[neighbors]
        distances = _distances(one, other)
        usual = np.median(distances, 1, keepdims=True)
        colors_agree = np.abs(one["color"].astype(int) - other["color"]).max(-1) <= 3 + 0.1 * one["contrast"]
        rows, columns = np.nonzero(colors_agree & (usual > 0.2) & (distances <= reach * 0.25 * usual))
        order = np.lexsort((distances[rows, columns], rows))
        found.append(np.stack([start + rows, neighbors[rows, columns]], 1)[order])
    return np.concatenate(found)
