"""Which images have equal pixels, which is a fact, and which look alike, which is a guess."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from skindeep.copies.signatures import FREQUENCIES, as_records, directions

# Distances between layouts are shares of the picture's contrast.
ALWAYS_BELOW, NEVER_ABOVE = 0.06, 0.12
STANDS_OUT = 0.2  # between those two, a look-alike has at most this share of the usual distance to a neighbor
# Under one fixed camera, distinct parts share a layout, and only the fine detail tells them apart. Detail is measured
# as a share of the bits in which neighbors usually differ.
CROWD = 0.4  # of all images, so that one or two scenes are a crowd, and three are not
ALIKE, DETAIL_AGREES = 0.32, 0.85  # where a crowd is this near, the detail must agree too
CROWDED, DETAIL_STANDS_OUT = 0.12, 0.6  # where it is this near, only the detail counts
BY_DETAIL, BY_LAYOUT, IN_CROWD = range(3)  # what links two images, the surest first
_FEWEST = 5  # images, to tell what is usual
_NEIGHBORS, _SEARCHED, _SAMPLE, _BATCH = 16, 16, 256, 256
_ONES = np.array([number.bit_count() for number in range(256)], np.int16)
_BLURS = np.exp(-np.outer([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12], (FREQUENCIES / 20) ** 2)).astype(np.float32)


class Clusters(NamedTuple):
    """Numbers from 0 for each image, which follow from the images' content and not from their order."""

    near: np.ndarray  # shared by look-alikes, and by theirs
    detailed: np.ndarray  # shared by those look-alikes that have their fine detail in common too
    exact: np.ndarray  # shared by images with the same pixels
    crowded: np.ndarray  # true where it looks like much of the set, as under one camera, and is taken for distinct
    crowd_stands_apart: bool  # the crowd is one scene among others, and not just the middle of the set


class Matches(NamedTuple):
    """For each asked image, what it has in common with the known ones. At most one of the first three is true."""

    equal: np.ndarray  # a fact: a known image has the same pixels
    alike: np.ndarray  # a guess, which may make a gate stricter, and never drops an image
    crowded: np.ndarray  # it looks like much of the set, as under one fixed camera, and is taken for distinct
    nearest: np.ndarray  # the index of the equal or alike image, or -1


def match(asked: Sequence[bytes], known: Sequence[bytes]) -> Matches:
    """One set's signatures against another's. Each call builds an index: ask for a set at once."""
    return match_records(as_records(asked), as_records(known))


def match_records(asked: np.ndarray, known: np.ndarray) -> Matches:
    digests, first = np.unique(known["digest"], return_index=True)
    links, nearest = _links(asked, known[first], _crowding(asked, known), 1), np.full(len(asked), -1)
    counted = links[links[:, 2] < IN_CROWD][::-1]
    nearest[counted[:, 0]] = first[counted[:, 1]]
    equal = np.isin(asked["digest"], digests)
    nearest[equal] = first[np.searchsorted(digests, asked["digest"][equal])]
    is_linked = np.isin(np.arange(len(asked)), links[:, 0])
    return Matches(equal, (nearest >= 0) & ~equal, is_linked & (nearest < 0), nearest)


def clusters(signatures: Sequence[bytes], reach: float = 1) -> Clusters:
    """The look-alikes within one set. A `reach` above 1 also joins images that narrowly miss being such."""
    records = as_records(signatures)
    _, first, exact = np.unique(records["digest"], return_index=True, return_inverse=True)
    distinct = records[first]
    crowding = _crowding(distinct, distinct)
    links = _links(distinct, distinct, crowding, reach)
    links = links[links[:, 0] != links[:, 1]]
    near, detailed = (components(len(first), links[links[:, 2] <= kind, :2]) for kind in (BY_LAYOUT, BY_DETAIL))
    near = _with_islands_joined(distinct, near, crowding, reach)
    crowded = np.isin(np.arange(len(first)), links[links[:, 2] == IN_CROWD, 0])
    stands_apart = 0 < crowded.mean() < 1 and np.median(crowding[crowded]) <= STANDS_OUT * np.median(crowding[~crowded])
    return Clusters(near[exact], detailed[exact], exact, crowded[exact], bool(stands_apart))


def _with_islands_joined(records: np.ndarray, near: np.ndarray, crowding: np.ndarray, reach: float) -> np.ndarray:
    """In a large cluster, all of an image's neighbors are its own. So one image of each is searched again.

    A scene that was filmed may shake, so this search reaches twice as far, except into a crowd.
    """
    _, firsts, sizes = np.unique(near, return_index=True, return_counts=True)
    large = np.flatnonzero(sizes > _NEIGHBORS // 2)
    links = _links(records[firsts[large]], records[firsts], crowding[firsts[large]] / 2, 2 * reach)
    links = links[links[:, 2] < IN_CROWD]
    return components(len(firsts), np.stack([large[links[:, 0]], links[:, 1]], 1))[near]


def equal_pixels(signatures: Sequence[bytes]) -> np.ndarray:
    """As `clusters(signatures).exact`, without the search."""
    return np.unique(as_records(signatures)["digest"], return_inverse=True)[1]


def joined(numbers: np.ndarray, values: np.ndarray) -> np.ndarray:
    """New numbers from 0, shared by the images that have one of the `numbers` or one of the `values` in common."""
    others = np.unique(values, return_inverse=True)[1] + numbers.max() + 1
    return components(others.max() + 1, np.stack([numbers, others], 1))[numbers]


def components(count: int, links: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
    return connected_components(graph, directed=False)[1]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Once the sharper image is blurred to fit, as resizing would blur it."""
    one, other = directions(first), directions(second)
    blurs = _BLURS[:, : one.shape[-1]].T
    products = (one * other) @ blurs
    fit = np.maximum(*(products / np.sqrt(np.maximum(waves**2 @ blurs**2, 1e-9)) for waves in (one, other))).max(-1)
    return np.sqrt(np.maximum(2 - 2 * fit, 0))


def _links(asked: np.ndarray, known: np.ndarray, crowding: np.ndarray, reach: float) -> np.ndarray:
    """Rows of (index in `asked`, index in `known`, kind), nearest first. `known` is in the order of its digests."""
    found = [np.empty((0, 3), int)]
    if not len(known) or not len(asked):
        return found[0]
    # The search is approximate, and more so in a larger set, which keeps its cost for each image level.
    tree, slack = KDTree(_search_keys(known)), max(2, (len(known) / 1000) ** (1 / 3))
    for start in range(0, len(asked), _BATCH):
        batch = asked[start : start + _BATCH]
        neighbors = tree.query(_search_keys(batch), range(1, min(_NEIGHBORS, len(known)) + 1), eps=slack)[1]
        rows, columns, kinds = _links_among(batch, known[neighbors], crowding[start : start + _BATCH, None], reach)
        found.append(np.stack([start + rows, neighbors[rows, columns], kinds], 1))
    return np.concatenate(found)


def _search_keys(records: np.ndarray) -> np.ndarray:
    # The tree cannot divide equal keys, and would compare each with all. A trace of the digest sets them apart.
    return np.column_stack([directions(records, _SEARCHED), records["color"] / 255, records["digest"] / 2.0**80])


def _links_among(
    images: np.ndarray, neighbors: np.ndarray, crowding: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and kinds of those `neighbors` that look alike, nearest first."""
    own = images[:, None]
    scale = np.sqrt(images["waves"].shape[1] / len(FREQUENCIES))  # fewer waves give shorter distances
    distances, bits = _distances(own, neighbors), _ONES[own["detail"] ^ neighbors["detail"]].sum(-1)
    # A high quantile, since the nearer neighbors may all be copies.
    usual = np.quantile(distances, 0.8, 1, keepdims=True) if neighbors.shape[1] >= _FEWEST else np.inf
    usual_bits = np.maximum(np.median(bits, 1, keepdims=True), 1)
    # The count of bits varies by about its square root.
    detail = (bits + 2 * np.sqrt(usual_bits)) / usual_bits

    farthest = NEVER_ABOVE * scale
    stands_out = distances <= reach * np.clip(STANDS_OUT * usual, ALWAYS_BELOW * scale, farthest)
    # Among the many frames of a still scene, none stands out.
    same_layout = stands_out | (np.maximum(distances, usual) <= reach * farthest)
    same_detail = (detail <= DETAIL_STANDS_OUT) & (distances <= farthest)
    same_detail |= stands_out & (detail <= DETAIL_AGREES) & (crowding > CROWDED / reach)
    by_layout = np.where(crowding > ALIKE / reach, BY_LAYOUT, IN_CROWD)
    kinds = np.where(same_detail, BY_DETAIL, by_layout)
    same_color = np.abs(own["color"].astype(int) - neighbors["color"]).max(-1) <= 3 + 0.1 * own["contrast"]
    same_color &= np.abs(np.log((own["contrast"] + 1.0) / (neighbors["contrast"] + 1.0))) <= 0.4
    rows, columns = np.nonzero(same_color & (same_detail | same_layout))
    order = np.lexsort((distances[rows, columns], bits[rows, columns], rows))
    return rows[order], columns[order], kinds[rows, columns][order]


def _crowding(asked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each asked image, the distance within which a crowd lies."""
    everything = np.concatenate([asked, known])
    sample = everything[np.unique(everything["digest"], return_index=True)[1][:_SAMPLE]]
    if len(sample) < _FEWEST or not len(asked):
        return np.full(len(asked), np.inf)
    rank, sampled = max(3, int(CROWD * len(sample))), directions(sample, 32)
    batches = np.array_split(asked, 1 + len(asked) // _BATCH)
    products = np.concatenate([np.sort(directions(batch, 32) @ sampled.T)[:, -1 - rank] for batch in batches])
    return np.sqrt(np.maximum(2 - 2 * products, 0))
