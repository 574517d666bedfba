"""Marks: single statements, such as "is 1024×1024", that hold for one class and not for the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from itertools import product

import numpy as np
from scipy.special import chdtrc, gammaln

from skindeep.cues.traits import Category, Split, Trait
from skindeep.display.wording import listing
from skindeep.scanning.sample import Sample

FALSE_ALARMS = 0.002  # the chance that a cue unrelated to the labels shows a mark
_EXCLUSIVE_RATIO = 20
_EVEN_SPLIT = 0.35  # further from a half, Pearson's approximation fails
_NAMED = 3
_VERBS = {"is": (("is", "are"), ("is", "are")), "has": (("has", "have"), ("does", "do"))}


@dataclass(frozen=True)
class Bars:
    """What a cue must reach to be flagged. Any one of them is enough."""

    lift: float  # balanced accuracy, as a share of the way from chance to 100%
    gap: float  # the share of a class that has a mark, less that of the median other class
    exclusive: float  # the share of a class that has a mark which is 20 times rarer in the others


# An exact fact, such as a format or a site, never belongs to the object. So little of it is enough.
FACT_BARS = Bars(lift=0.25, gap=0.4, exclusive=0.2)


class Grade(IntEnum):
    SLIGHT = 0
    NOTABLE = 1  # half way to the bar for an exclusive mark: told, and not flagged
    STRONG = 2


@dataclass(frozen=True)
class Mark:
    owner: int  # the class that it sets apart
    gap: float
    grade: Grade
    certain: bool  # chance does not explain it
    trait: Trait
    level: object
    holds: bool  # whether the class lies at the level, or everywhere else

    @property
    def flags(self) -> bool:
        return self.certain and self.grade is Grade.STRONG

    @property
    def split(self) -> Split:
        return self.trait.split(self.level, self.holds)  # type: ignore[arg-type]


def _log_ways(total: np.ndarray | int, chosen: np.ndarray | int) -> np.ndarray:
    return gammaln(total + 1) - gammaln(chosen + 1) - gammaln(total - chosen + 1)


def chance_of_at_least(hits: np.ndarray, own: np.ndarray, marked: np.ndarray, total: int) -> np.ndarray:
    """A close upper bound on Fisher's exact test: the terms of its tail shrink at least as fast as the first does."""
    term = np.exp(_log_ways(marked, hits) + _log_ways(total - marked, own - hits) - _log_ways(total, own))
    ratio = (marked - hits) * (own - hits) / ((hits + 1) * (total - marked - own + hits + 1))
    return np.where(ratio < 1, np.minimum(term / np.maximum(1 - ratio, 1e-12), 1), 1)


def find_marks(traits: list[Trait], sample: Sample, bars: Bars) -> list[Mark]:
    """The best mark of each class, topic and grade, if it is certain or perfect. The most telling come first."""
    count = len(sample.class_names)
    # Shares are of all images, but only independent ones are evidence. Those are tallied as classes of their own.
    tallied = sample.classes.copy()
    tallied[sample.independent] += count
    counted = ((trait, *trait.counts(tallied, 2 * count)) for trait in traits)
    small = np.min_scalar_type(len(tallied))  # among a thousand classes, these tables would set an audit's peak memory
    tables = [(trait, levels, counts.astype(small)) for trait, levels, counts in counted if len(levels) and count > 1]
    # With two classes, a mark of one is the opposite mark of the other.
    tries = sum(trait.chances(len(levels)) for trait, levels, _ in tables) * (2 if count == 2 else 2 * count)
    totals = np.bincount(tallied, minlength=2 * count)
    best: dict[tuple[int, str, Grade], Mark] = {}
    for (trait, levels, counts), holds in product(tables, (True, False)):
        repeated, independent = np.hsplit(counts.astype(int) if holds else totals - counts, 2)
        shares = (repeated + independent) / (totals[:count] + totals[count:])
        gaps, grades = _graded(shares, FACT_BARS if isinstance(trait, Category) else bars)
        rows = (gaps + grades).argmax(0)
        certain = _beyond_chance(independent, rows, totals[count:], FALSE_ALARMS / tries)
        for owner in np.flatnonzero(certain | (gaps.max(0) == 1)).tolist():
            row = rows[owner]
            mark = Mark(owner, gaps[row, owner], Grade(grades[row, owner]), certain[owner], trait, levels[row], holds)
            key = owner, trait.topic, mark.grade
            best[key] = max(best.get(key, mark), mark, key=_merit)
    return sorted(best.values(), key=lambda mark: (*_merit(mark), mark.holds), reverse=True)


def _graded(shares: np.ndarray, bars: Bars) -> tuple[np.ndarray, np.ndarray]:
    """For each level and class: its lead over the median other class, and its `Grade`."""
    others = shares.shape[1] - 1
    gaps = shares - np.partition(shares, others // 2, axis=1)[:, others // 2, None]
    elsewhere = (shares.sum(1, keepdims=True) - shares) / others
    exclusive = np.where(shares >= _EXCLUSIVE_RATIO * elsewhere, shares, 0)
    strong = (gaps >= bars.gap) | (exclusive >= bars.exclusive)
    return gaps, np.where(strong, Grade.STRONG, exclusive >= bars.exclusive / 2)


def _beyond_chance(counts: np.ndarray, rows: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
    """For each class, at its own row of `counts`."""
    marked, total = counts.sum(1), int(sizes.sum())
    own = chance_of_at_least(counts[rows, np.arange(len(sizes))], sizes, marked[rows], total)
    # Where half of the classes have a mark, no one of them is surprising, but the table is. Pearson's test sees that.
    share = marked / total
    squares = ((counts - share[:, None] * sizes) ** 2 / sizes).sum(1) / np.maximum(share * (1 - share), 1e-9)
    whole = np.where(abs(share - 0.5) <= _EVEN_SPLIT, chdtrc(len(sizes) - 1, squares), 1)
    return (own <= level) | ((whole[rows] <= level) & (own <= 0.01))


def _merit(mark: Mark) -> tuple[bool, Grade, float]:
    # What a class is reads better than what it is not, and a value better than a bound.
    plainness = 0.05 * isinstance(mark.trait, Category) * (1 + 2 * mark.holds)
    return mark.certain, mark.grade, round(mark.gap + plainness, 2)


def sides(mark: Mark, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The classes that mostly have the mark's statement, and those that mostly lack it."""
    shares = np.bincount(sample.classes, mark.split.holds) / np.bincount(sample.classes)
    usual = np.median(np.delete(shares, mark.owner))
    has = shares > (shares[mark.owner] + usual) / 2
    return np.flatnonzero(has), np.flatnonzero(~has)


def class_list(classes: Iterable[int], sample: Sample) -> str:
    names = [sample.class_names[number] for number in classes]
    return listing([f"class {name}" if name.isdecimal() else name for name in names], _NAMED)


def sentence(mark: Mark, sample: Sample) -> str:
    """As in: Every Normal image is 1024×1024, and no Covid image is."""
    split, (fewer, more) = mark.split, sorted(sides(mark, sample), key=len)
    verb, complement = split.predicate.split(" ", 1)
    clauses = []
    for side in (fewer, more):
        holds, names = split.holds[np.isin(sample.classes, side)], class_list(side, sample)
        start, end = (f"{names} ", "") if len(side) == 1 else ("other ", "") if side is more else ("", f" of {names}")
        if holds.all() or not holds.any():
            clauses.append((f"{'every' if holds.all() else 'no'} {start}image{end}", 0))
        else:
            clauses.append((f"{np.clip(holds.mean(), 0.01, 0.99):.0%} of the {start}images{end}", 1))
    (first, number), (second, other_number) = clauses
    full, echo = _VERBS[verb]
    return f"{first[0].upper()}{first[1:]} {full[number]} {complement}, and {second} {echo[other_number]}."
