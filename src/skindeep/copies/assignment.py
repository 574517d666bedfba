"""Sharing a set out among parts, so that nothing leaks from one to another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from skindeep.copies.coverage import covering
from skindeep.copies.matching import Clusters, clusters, joined
from skindeep.data.sampling import Column, numbered, seeded_keys

# What looks alike depends a little on the rest of the set. With this margin, a later search of the parts is clean.
_REACH = 1.5
# A class has enough independent units if its largest holds at most 80% of it, and its two largest 90%.
_MOST_IN_LARGEST = (0.8, 0.9)
_MOST_COPIES = 16  # of one picture; more are the frames or the parts of one camera


class Assignment(NamedTuple):
    parts: np.ndarray  # for each image, an index into the shares
    look_alikes: np.ndarray  # a number that is shared by the images that were kept together for their looks
    taken_for_distinct: np.ndarray  # true where an image looks like one in another part

    def warning(self, name: str) -> str | None:
        if not self.taken_for_distinct.any():
            return None
        return (
            f"{self.taken_for_distinct.sum():,} images of {name} look alike, as under one fixed camera, and were taken "
            "for distinct, since too few groups would remain. If some show the same object, give those one --subject."
        )


def share_out(
    signatures: Sequence[bytes],
    shares: Sequence[float],
    labels: Column,
    *,
    groups: Sequence[Column] = (),
    subjects: Column | None = None,
    seed: int = 0,
) -> Assignment:
    """Parts for `shares`, which are above zero and sum to 1. The order of the rows does not matter.

    Equal pixels and subjects stay together, and so do look-alikes wherever enough groups remain. Each class and group
    gets its share. A class always reaches the first part, and every part if some split allows that.
    """
    found, classes = clusters(signatures, _REACH), numbered(labels)
    facts = found.exact if subjects is None else joined(found.exact, numbered(subjects))
    look_alikes = _kept_together(found, facts, classes, len(shares))
    units = joined(facts, look_alikes)
    strata = [classes, np.zeros_like(classes)]
    for values in map(numbered, groups):
        strata += [values, np.unique(values * len(classes) + classes, return_inverse=True)[1]]

    draws = np.full(units.max() + 1, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(draws, units, seeded_keys((each[:8] for each in signatures), seed))
    # Large units go first, so that small ones can even the shares out.
    units = np.argsort(np.lexsort((draws, -np.log2(np.bincount(units)).astype(int))))[units]
    parts = covering(_deal(units, strata, shares), units, classes, len(shares))[units]
    scenes = _with_crowd(found)
    parts_of_scene = np.bincount(np.unique(scenes * len(shares) + parts) // len(shares))
    return Assignment(parts, look_alikes, parts_of_scene[scenes] > 1)


def _with_crowd(found: Clusters) -> np.ndarray:
    return joined(found.near, np.where(found.crowded, -1, found.near)).astype(np.int64)


def _kept_together(found: Clusters, facts: np.ndarray, classes: np.ndarray, parts: int) -> np.ndarray:
    """The widest clusters that leave each class enough units. In a class that they starve, finer ones follow."""
    together = _with_crowd(found) if found.crowd_stands_apart else found.near
    beyond_help = _is_starved(facts, classes, parts)
    for finer in (found.near, found.detailed, found.exact):
        units = joined(facts, together)
        freed = _is_starved(units, classes, parts) & ~beyond_help
        # A rare class of a few pictures and their copies had better stay in training.
        if freed.mean() <= 0.5:
            freed &= np.bincount(units)[units] > _MOST_COPIES
        together = np.unique(np.where(freed, finer + together.max() + 1, together), return_inverse=True)[1]
    return together


def _is_starved(units: np.ndarray, classes: np.ndarray, parts: int) -> np.ndarray:
    """For each image, whether a few units hold so much of its class that it cannot be shared out."""
    cells = coo_array((np.ones(len(units)), (classes, units))).tocsr()
    limits, starved = _MOST_IN_LARGEST[: parts - 1], []
    for sizes in np.split(cells.data, cells.indptr[1:-1]):
        shares = np.sort(sizes)[::-1].cumsum() / sizes.sum()
        starved.append(any(share > limit for share, limit in zip(shares, limits, strict=False)))
    return np.array(starved)[classes]


def _deal(units: np.ndarray, strata: list[np.ndarray], shares: Sequence[float]) -> np.ndarray:
    """Each unit's part: in turn, the one that is furthest behind in its strata. The first strata are the classes."""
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
    return parts
