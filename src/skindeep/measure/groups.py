"""Accuracy for each value of a `--group` column, and for each cell: a pair of a value and a class."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from skindeep.core.errors import require
from skindeep.core.rules import COUNT, SHARE
from skindeep.data.subjects import shown_values
from skindeep.display.wording import listing
from skindeep.measure.metrics import Fact, Figure, Metric, Path
from skindeep.measure.observations import CLEAN, Observations, Stratum, needs_images, rows_by_value
from skindeep.measure.statistics import Average, Interval, Resampled, Share, Statistic, Unmeasured

LEAST_IMAGES = 10  # a smaller cell is marked, and counts all the same
MOST_VALUES = 1000
Cells = dict[str, dict[str, np.ndarray]]  # value, label, rows
_CELLS: WeakKeyDictionary[Observations, dict[str, Cells]] = WeakKeyDictionary()


def group_values(column: str, values: np.ndarray) -> np.ndarray:
    count = len(np.unique(values))
    require(
        count <= MOST_VALUES,
        f"--group {column} has {count:,} values, past the limit of {MOST_VALUES:,}. For ids, use --subject.",
    )
    return np.where(values == "", "(empty)", shown_values(column, values))


def cells_of(seen: Observations, column: str) -> Cells:
    known = _CELLS.setdefault(seen, {})
    if column not in known:
        values = seen.groups[column]
        known[column] = {value: {} for value in sorted(np.unique(values).tolist(), key=_natural)}
        for label, rows in seen.classes.items():
            for part in rows_by_value(values[rows]):
                known[column][str(values[rows[part[0]]])][label] = rows[part]
    return known[column]


def _natural(value: str) -> tuple[int, str]:
    return len(value) if value.isdigit() else 1 << 30, value


class _Worst(Resampled):
    """The lowest accuracy of any cell, however small."""

    def __init__(self, seen: Observations, column: str) -> None:
        cells = {(value, label): rows for value, row in cells_of(seen, column).items() for label, rows in row.items()}
        self._shares = {key: _accuracy(seen, rows) for key, rows in cells.items()}
        self.cell = min(cells, key=lambda key: (self._shares[key].value, -len(cells[key])))
        self.size = len(cells[self.cell])
        numbers, right = np.zeros(len(seen), np.int64), seen.correct()
        for number, rows in enumerate(cells.values(), 1):
            numbers[rows] = number

        def lowest(rows: np.ndarray) -> float:
            sizes, hits = np.bincount(numbers[rows])[1:], np.bincount(numbers[rows], right[rows])[1:]
            return float(np.min(hits[sizes > 0] / sizes[sizes > 0], initial=1))

        super().__init__(lowest, len(seen))

    def interval(self, subjects: np.ndarray) -> Interval:
        """Another cell may be the worst in truth, so the lower end is the lowest of all."""
        intervals = {key: share.interval(subjects) for key, share in self._shares.items()}
        return min(low for low, _ in intervals.values()), intervals[self.cell][1]


def _accuracy(seen: Observations, rows: np.ndarray) -> Share:
    return Share.of(seen.correct(CLEAN, rows), rows)


def _accuracy_in(path: Path, column: str, value: str, labels: Iterable[str], population: str = "") -> Iterator[Figure]:
    def rows(seen: Observations) -> np.ndarray:
        return np.concatenate([cells_of(seen, column)[value][label] for label in labels])

    yield Fact((*path, "images"), lambda seen: len(rows(seen)), COUNT)
    yield Fact((*path, "too_small"), lambda seen: len(rows(seen)) < LEAST_IMAGES, SHARE)
    yield Metric((*path, "accuracy"), lambda seen: _accuracy(seen, rows(seen)), population=population)


def _balanced(column: str, value: str, seen: Observations) -> Statistic:
    if needs := needs_images(seen.absent_in(column, value)):
        return Unmeasured(needs)
    return Average({label: _accuracy(seen, rows) for label, rows in cells_of(seen, column)[value].items()})


def _worst(column: str, seen: Observations) -> Statistic:
    needs = needs_images(stratum for stratum in seen.absent if stratum.column in (column, ""))
    needs = needs or _confounding(column, seen)
    return Unmeasured(needs) if needs else _Worst(seen, column)


def _confounding(column: str, seen: Observations) -> str:
    """Where a class has its values to itself, a model that reads only the value gets every pair right."""
    cells = cells_of(seen, column)
    mixed = {label for row in cells.values() if len(row) > 1 for label in row}
    if (
        len(cells) < 2
        or len(seen.classes) < 2
        or not (alone := [label for label in seen.classes if label not in mixed])
    ):
        return ""
    missing = [
        str(Stratum(label, column, value))
        for value, row in cells.items()
        for label in seen.classes
        if label not in row and (label in alone or next(iter(row)) in alone)
    ]
    return (
        f"The {column} gives the class away: wherever {listing(alone, 3, 'or')} occurs, no other class does. "
        f"Add images of {listing(missing, 4, 'or')}."
    )


def group_figures(path: Path, column: str, values: Mapping[str, Sequence[str]], where: str) -> Iterator[Figure]:
    for value, labels in values.items():
        place = (*path, "values", value)
        yield from _accuracy_in(place, column, value, labels, f"the {column} {value}")
        yield Metric((*place, "balanced_accuracy"), partial(_balanced, column, value))
        for label in labels:
            yield from _accuracy_in((*place, "per_class", label), column, value, [label])
    worst = partial(_Worst, column=column)
    meaning = f"the weakest pair of {column} and class"
    yield Metric(
        (*path, "worst"), partial(_worst, column), title=f"worst {column}{where}", meaning=meaning, population=meaning
    )
    yield Fact((*path, "worst", "value_name"), lambda seen: worst(seen).cell[0], "")
    yield Fact((*path, "worst", "label"), lambda seen: worst(seen).cell[1], "")
    yield Fact((*path, "worst", "images"), lambda seen: worst(seen).size, COUNT)
    yield Fact((*path, "worst", "too_small"), lambda seen: worst(seen).size < LEAST_IMAGES, SHARE)
