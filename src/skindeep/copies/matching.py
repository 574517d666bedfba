"""Which signatures are copies of each other: a copy is much nearer to an image than its other neighbors are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skindeep.copies.signatures import FREQUENCIES, as_records, directions

# Distances between layouts are shares of the picture's contrast.
ALWAYS_BELOW, NEVER_ABOVE = 0.025, 0.12
STANDS_OUT = 0.2  # between those two, a copy has at most this share of the usual distance to a neighbor
# Under a fixed camera, distinct parts share a layout, and only the fine detail tells them apart. Detail is measured as
# a share of the bits in which neighbors usually differ.
ALIKE, DETAIL_AGREES = 0.32, 0.85  # where many images are this near, the detail must agree too
CROWDED, DETAIL_STANDS_OUT = 0.12, 0.6  # where they are this near, only the detail counts
_FEWEST = 5  # images, to tell what is usual
_NEIGHBORS, _SEARCHED, _SAMPLE, _BATCH = 16, 16, 256, 256
_ONES = np.array([number.bit_count() for number in range(256)], np.int16)
_BLURS = np.exp(-np.outer([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12], (FREQUENCIES / 20) ** 2)).astype(np.float32)


class Clusters(NamedTuple):
    """A number from 0 for each image, which follows from the images' content and not from their order."""

    near: np.ndarray  # shared by copies of any kind, and by copies of those
    exact: np.ndarray  # shared by images with the same pixels


class Matches(NamedTuple):
    """For each asked image, what it has in common with the known ones. At most one of the first two is true."""

    equal: np.ndarray  # a fact: a known image has the same pixels
    alike: np.ndarray  # a guess, which may make a gate stricter, and never drops an image
    nearest: np.ndarray  # the index of that known image, or -1


def match(asked: Sequence[bytes], known: Sequence[bytes]) -> Matches:
    """One set's signatures against another's. Each call builds an index: ask for a set at once."""
    return match_records(as_records(asked), as_records(known))


def match_records(asked: np.ndarray, known: np.ndarray) -> Matches:
    equal, nearest = np.isin(asked["digest"], known["digest"]), nearest_copies(asked, known)
    return Matches(equal, (nearest >= 0) & ~equal, nearest)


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


def joined(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """New numbers from 0, shared by the images that have one of the `numbers` or one of the `values` in common."""
    others = np.unique(values, return_inverse=True)[1] + numbers.max() + 1
    return components(others.max() + 1, np.stack([numbers, others], 1))[numbers]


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
    """Rows of (index in `asked`, index of a copy in `known`), nearest first. `known` is in the order of its digests."""
    found = [np.empty((0, 2), int)]
    if not len(known):
        return found[0]
    # The search is approximate, and more so in a larger set, which keeps its cost for each image level.
    tree, slack = KDTree(_search_keys(known)), max(2, (len(known) / 1000) ** (1 / 3))
    crowding = _crowding(asked, known)[:, None]
    for start in range(0, len(asked), _BATCH):
        batch = asked[start : start + _BATCH]
        neighbors = tree.query(_search_keys(batch), range(1, min(_NEIGHBORS, len(known)) + 1), eps=slack)[1]
        rows, columns = _copies_among(batch, known[neighbors], crowding[start : start + _BATCH], reach)
        found.append(np.stack([start + rows, neighbors[rows, columns]], 1))
    return np.concatenate(found)


def _search_keys(records: np.ndarray) -> np.ndarray:
    # The tree cannot divide equal keys, and would compare each with all. A trace of the digest sets them apart.
    return np.column_stack([directions(records, _SEARCHED), records["color"] / 255, records["digest"] / 2.0**80])


def _copies_among(
    images: np.ndarray, neighbors: np.ndarray, crowding: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of those `neighbors` that are copies, nearest first."""
    own = images[:, None]
    scale = np.sqrt(images["waves"].shape[1] / len(FREQUENCIES))  # fewer waves give shorter distances
    distances, bits = _distances(own, neighbors), _ONES[own["detail"] ^ neighbors["detail"]].sum(-1)
    # A high quantile, since the nearer neighbors may all be copies.
    usual = np.quantile(distances, 0.8, 1, keepdims=True) if neighbors.shape[1] >= _FEWEST else np.inf
    usual_bits = np.maximum(np.median(bits, 1, keepdims=True), 1)
    # The count of bits varies by about its square root.
    detail = (bits + 2 * np.sqrt(usual_bits)) / usual_bits

    same_layout = distances <= reach * np.clip(STANDS_OUT * usual, ALWAYS_BELOW * scale, NEVER_ABOVE * scale)
    same_layout &= (crowding > CROWDED / reach) & ((crowding > ALIKE / reach) | (detail <= DETAIL_AGREES))
    same_detail = (detail <= DETAIL_STANDS_OUT) & (distances <= NEVER_ABOVE * scale)
    same_color = np.abs(own["color"].astype(int) - neighbors["color"]).max(-1) <= 3 + 0.1 * own["contrast"]
    same_color &= np.abs(np.log((own["contrast"] + 1.0) / (neighbors["contrast"] + 1.0))) <= 0.4
    rows, columns = np.nonzero(same_color & (same_layout | same_detail))
    order = np.lexsort((distances[rows, columns], bits[rows, columns], rows))
    return rows[order], columns[order]


def _crowding(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each asked image, the distance within which lie a twentieth of all images.

    It is never less than a third of all images have, since one crowd in a varied set is a picture with many copies.
    """
    everything = np.concatenate([asked, known])
    sample = everything[np.unique(everything["digest"], return_index=True)[1][:_SAMPLE]]
    if len(sample) < _FEWEST:
        return np.full(len(asked), np.inf)
    rank, sampled = min(12, len(sample) * 3 // 4), directions(sample, 32)

    def reached(images: np.ndarray) -> np.ndarray:
        distances = np.sort(np.sqrt(np.maximum(2 - 2 * directions(images, 32) @ sampled.T, 0)))
        # A picture may have a dozen copies. In a small set, a dozen is most of it, and the median tells more.
        return np.minimum(distances[:, rank], 0.75 * distances[:, len(sample) // 2])

    own = np.concatenate([reached(batch) for batch in np.array_split(asked, 1 + len(asked) // _BATCH)])
    return np.maximum(own, np.quantile(reached(sample), 1 / 3))
