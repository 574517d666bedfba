"""Sharing a set out among parts, so that nothing leaks from one to another."""

import hashlib
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array

from skindeep.copies.matching import clusters, joined

# What counts as a copy depends a little on the rest of the set. With this margin, a later search of the parts is clean.
_REACH = 1.5
Column = Sequence[object] | np.ndarray


def assign(
    signatures: Sequence[bytes],
    shares: Sequence[float],
    labels: Column,
    *,
    groups: Sequence[Column] = (),
    subjects: Column | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Each image's part, as an index into `shares`, which are above zero and sum to 1.

    Copies and subjects stay together, and each class and group gets its share. The order of the rows does not matter.
    A class reaches every part if it has that many independent units, and always reaches the first.
    """
    units = clusters(signatures, _REACH).near
    if subjects is not None:
        units = joined(units, _numbers(subjects))
    classes = _numbers(labels)
    strata = [classes, np.zeros_like(classes)]
    for values in map(_numbers, groups):
        strata += [values, np.unique(values * len(classes) + classes, return_inverse=True)[1]]

    draws = np.full(units.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(draws, units, np.array([_draw(seed, each) for each in signatures], np.uint64))
    # Large units go first, so that small ones can even the shares out.
    order = np.lexsort((draws, -np.log2(np.bincount(units)).astype(int)))
    return _deal(np.argsort(order)[units], strata, shares)


def _numbers(values: Column) -> np.ndarray:
    return np.unique(np.array([str(value) for value in values], object), return_inverse=True)[1]


def _draw(seed: int, signature: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed} ".encode() + signature[:8], digest_size=8).digest())


def _deal(units: np.ndarray, strata: list[np.ndarray], shares: Sequence[float]) -> np.ndarray:
    """Each unit in turn goes to the part that is furthest behind in its strata. The first strata are the classes."""
    starts = np.cumsum([0, *(values.max() + 1 for values in strata)])
    cells = np.concatenate([values + start for values, start in zip(strata, starts, strict=False)])
    counts = coo_array((np.ones(len(cells)), (np.tile(units, len(strata)), cells))).tocsr()
    weights = np.bincount(cells) ** -0.5  # an image more or less matters most to a rare stratum
    held, wanted = np.zeros((starts[-1], len(shares))), np.array(shares)
    units_left = np.bincount(counts.indices)
    must_reach = np.arange(len(shares)) < np.where(units_left >= len(shares), len(shares), 1)[:, None]
    must_reach[starts[1] :] = False

    parts = np.empty(counts.shape[0], int)
    for unit, (start, end) in enumerate(zip(counts.indptr, counts.indptr[1:], strict=False)):
        own, sizes = counts.indices[start:end], counts.data[start:end]
        so_far = held[own]
        behind = (sizes * weights[own]) @ ((so_far.sum(1) + sizes)[:, None] * wanted - so_far)
        lacking = must_reach[own] & (so_far == 0)
        last_chances = (lacking.sum(1) >= units_left[own]) @ lacking.astype(int)
        parts[unit] = part = np.lexsort((-behind, -last_chances))[0]
        held[own, part] += sizes
        units_left[own] -= 1
    return parts[units]
