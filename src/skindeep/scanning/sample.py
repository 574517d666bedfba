"""The images that the cues are measured on: about as many of each class, in an order that their content decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from skindeep.copies import clusters, signature
from skindeep.copies.matching import joined
from skindeep.core.arrays import reorder_in_place
from skindeep.core.options import Columns
from skindeep.cues.views import SIDE, FileFacts, ImageViews, View, view_of
from skindeep.data.decode import Shown
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.data.sampling import content_keys, sample_order, seeded_keys
from skindeep.data.sources.base import Item
from skindeep.data.subjects import shown_values

SIZE, PER_CLASS, MAX_SIZE = 2000, 20, 8000
MAX_CLASSES = 1000
POOL = 20_000  # the largest sample, and the most rows that are read only to choose one
FOLDS = 5
FEWEST_UNITS = 3  # of a class that is tested, beside an image for each fold
_LARGE_CLUSTER = 8
_LOTS = 50  # units are dealt to the folds in so many lots, since scikit-learn takes a millisecond for each


@dataclass(frozen=True, eq=False)
class ScanSample:
    class_names: list[str]
    classes: np.ndarray
    views: ImageViews
    signatures: list[bytes]
    subjects: np.ndarray | None
    absent_classes: Sequence[str] = ()  # the set has them, and the sample does not
    is_whole: bool = True  # it holds every readable image of the set
    has_object: bool = True  # unless the teacher has looked, and found none

    @cached_property
    def _clusters(self) -> np.ndarray:
        return clusters(self.signatures).near

    @cached_property
    def look_alikes(self) -> np.ndarray:
        """Copies that fill much of a class. To hold them out together would hide whatever marks that class."""
        _, cells, sizes = np.unique(self._with_class(self._clusters), return_inverse=True, return_counts=True)
        fills_class = (sizes[cells] >= _LARGE_CLUSTER) & (3 * sizes[cells] > np.bincount(self.classes)[self.classes])
        return np.isin(self._clusters, self._clusters[fills_class])

    @cached_property
    def units(self) -> np.ndarray:
        """Copies, and images of one subject, share a number. They stay in one fold, and count as one image."""
        images = np.arange(len(self.classes))
        copies = joined(images, np.where(self.look_alikes, -1 - images, self._clusters))
        return copies if self.subjects is None else joined(copies, self.subjects)

    @cached_property
    def class_units(self) -> np.ndarray:
        return np.bincount(self.classes[np.unique(self._with_class(self.units), return_index=True)[1]])

    def _with_class(self, numbers: np.ndarray) -> np.ndarray:
        return numbers.astype(np.int64) * len(self.class_names) + self.classes

    @cached_property
    def tested(self) -> np.ndarray:
        """The classes that are large enough for a learner: none, or at least two."""
        large = np.flatnonzero((np.bincount(self.classes) >= FOLDS) & (self.class_units >= FEWEST_UNITS))
        return large if len(large) > 1 else large[:0]

    @cached_property
    def small_classes(self) -> list[str]:
        return [self.class_names[number] for number in np.setdiff1d(self.classes, self.tested)]

    @cached_property
    def folds(self) -> np.ndarray:
        """The fold of each image, or -1 in a class that is not tested."""
        folds, rows = np.full(len(self.classes), -1), np.flatnonzero(np.isin(self.classes, self.tested))
        lots = np.unique(self.units[rows], return_inverse=True)[1] % _LOTS
        splitter = StratifiedGroupKFold(min(FOLDS, int(lots.max()) + 1))
        for fold, (_, asked) in enumerate(splitter.split(rows, self.classes[rows], lots)):
            folds[rows[asked]] = fold
        return folds


class Ranking(NamedTuple):
    """The order in which a set's images join the sample."""

    images: ImageSet
    rows: np.ndarray
    classes: set[str]  # all that the set is known to have
    seed: int
    signatures: dict[int, bytes]  # by row, if an earlier pass made them

    @property
    def size(self) -> int:
        """Of a first sample."""
        return min(max(SIZE, PER_CLASS * len(self.classes)), MAX_SIZE)


def fits(images: ImageSet, limit: int | None = None) -> bool:
    """Whether the sample is the whole set."""
    return len(images) <= min(SIZE, limit or SIZE)


def rank(images: ImageSet, seed: int, limit: int | None = None, read: Reader | None = None) -> Ranking:
    """`read`, a finished pass over `images`, spares another."""
    rows, labels = images.rows, images.labels
    classes = {str(label) for label in {*(labels or ()), *(read.missing_classes if read else ())}}
    if read:
        rows, labels, keys = np.array(read.rows), read.labels, seeded_keys(read.digests or read.signatures, seed)
    elif fits(images, limit):
        return Ranking(images, rows, classes, seed, {})
    else:
        if labels and len(rows) > POOL:
            rows = np.sort(rows[sample_order(np.random.default_rng(seed).permutation(len(rows)), labels)[:POOL]])
        keys, labels = content_keys(replace(images, rows=rows), len(rows), seed)
    names, order = np.unique(texts := np.array(labels, str)), sample_order(keys, labels)
    order = order[np.isin(texts[order], names[sample_order(seeded_keys(names.tolist(), seed))[:MAX_CLASSES]])]
    signatures = dict(zip(read.rows, read.signatures, strict=False)) if read else {}
    return Ranking(images, rows[order[:limit]], {*classes, *names.tolist()}, seed, signatures)


def read_sample(ranking: Ranking, size: int, columns: Columns, title: str = "Scanning") -> tuple[ScanSample, Reader]:
    chosen = replace(ranking.images, rows=np.sort(ranking.rows[:size]))
    reader, facts = Reader(chosen), list[FileFacts]()
    thumbnails, details = (np.empty((len(chosen), SIDE, SIDE, *bands), np.uint8) for bands in ([3], []))

    def look(item: Item, shown: Shown) -> tuple[View, bytes]:
        return view_of(item, shown), b"" if ranking.signatures else signature(shown.image)

    for row, (view, signed) in reader.each(look, title):
        thumbnails[len(facts)], details[len(facts)] = view.thumbnail, view.detail
        facts.append(view.facts)
        reader.signatures.append(signed or ranking.signatures[row])

    labels, signatures = list(map(str, reader.labels)), reader.signatures
    groups = {name: reader.column(name) for name in columns.groups}
    subjects = None if columns.subject is None else reader.subjects(columns.subject)
    cells = zip(signatures, labels, facts, *groups.values(), *([] if subjects is None else [subjects]), strict=True)
    order = sample_order(seeded_keys(map(ascii, cells), ranking.seed))
    present = set(labels)
    names = [name for name in dict.fromkeys(chosen.source.order or ()) if name in present]
    names += sorted(present - set(names), key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    numbers = {name: number for number, name in enumerate(names)}
    shown = {name: shown_values(name, values[order]) for name, values in groups.items()}
    sample = ScanSample(
        names,
        np.array([numbers[label] for label in labels])[order],
        ImageViews(
            reorder_in_place(thumbnails, order), reorder_in_place(details, order), [facts[n] for n in order], shown
        ),
        [signatures[n] for n in order],
        None if subjects is None else subjects[order],
        sorted({*ranking.classes, *reader.missing_classes} - present),
        len(chosen) == len(ranking.images),
    )
    return sample, reader
