"""The images that the cues are measured on: about as many of each class, in an order that their content decides."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skindeep.core.arrays import reorder_in_place
from skindeep.core.hardware import derive_seed
from skindeep.core.options import Columns
from skindeep.cues.views import FileFacts
from skindeep.data.imageset import ImageSet
from skindeep.data.sampling import content_keys
from skindeep.data.sources.base import Label
from skindeep.scanning.folds import deal_folds, find_units, representatives
from skindeep.scanning.reading import Viewer

SIZE, PER_CLASS, MAX_SIZE = 2000, 20, 8000
MAX_CLASSES = 1000
POOL = 20_000  # of a larger set, only so many rows are glanced at, so that time stays flat


@dataclass(frozen=True, eq=False)
class Sample:
    class_names: list[str]
    classes: np.ndarray
    facts: list[FileFacts]
    thumbnails: np.ndarray
    details: np.ndarray
    signatures: np.ndarray
    groups: dict[str, np.ndarray]
    subjects: np.ndarray | None

    @cached_property
    def _units(self) -> tuple[np.ndarray, int]:
        return find_units(self.signatures, self.classes, self.subjects)

    @property
    def units(self) -> np.ndarray:
        return self._units[0]

    @property
    def look_alikes(self) -> int:
        """Near-copies that make up too much of a class to stay in one fold."""
        return self._units[1]

    @cached_property
    def folds(self) -> np.ndarray:
        return deal_folds(self.units, self.classes)

    @cached_property
    def independent(self) -> np.ndarray:
        return representatives(self.units, self.classes)

    @cached_property
    def tested(self) -> np.ndarray:
        """The classes that are large enough for a learner."""
        return np.unique(self.classes[self.folds >= 0])


def evenly(labels: Sequence[Label], keys: np.ndarray, count: int) -> np.ndarray:
    """Ascending positions of `count` images: each class in turn gives the one with its lowest key."""
    classes = np.unique(np.array(labels, str), return_inverse=True)[1]
    by_class, sizes = np.lexsort((keys, classes)), np.bincount(classes)
    turns = np.empty(len(keys), int)
    turns[by_class] = np.arange(len(keys)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return np.sort(np.lexsort((keys, turns))[:count])


def choose(labels: Sequence[Label], keys: np.ndarray, seed: int) -> np.ndarray:
    """The positions of the sample."""
    names = sorted({str(label) for label in labels}, key=lambda name: derive_seed(seed, name))[:MAX_CLASSES]
    kept = np.flatnonzero(np.isin(np.array(labels, str), names))
    size = min(max(SIZE, PER_CLASS * len(names)), MAX_SIZE)
    return kept[evenly([labels[position] for position in kept.tolist()], keys[kept], size)]


def choose_rows(images: ImageSet, seed: int) -> tuple[np.ndarray, set[str]]:
    """The rows of the sample, and every class that came to light."""
    labels = images.labels
    if len(images) <= SIZE and len(set(labels or ())) <= MAX_CLASSES:
        return images.rows, set(map(str, labels or ()))
    if len(images) > POOL:
        draws = np.random.default_rng(seed).permutation(len(images))
        images = replace(images, rows=images.rows[evenly(labels or [""] * len(images), draws, POOL)])
    keys, pooled = content_keys(images, len(images), seed)
    return images.rows[choose(pooled, keys, seed)], set(map(str, labels or pooled))


def take_sample(viewer: Viewer, columns: Columns, seed: int) -> Sample:
    """Of a viewer that has read its images. It takes over the viewer's pictures."""
    positions = np.array(list(viewer.facts))
    facts, labels = list(viewer.facts.values()), [str(viewer.labels[position]) for position in positions]
    images = replace(viewer.images, rows=np.array(viewer.rows)[positions])
    groups = {name: images.column(name) for name in columns.groups}
    subjects = None if columns.subject is None else images.subjects(columns.subject)
    cells = zip(labels, *groups.values(), *([] if subjects is None else [subjects]), strict=True)
    keys = [
        hashlib.sha1(ascii((seed, own, *map(str, row))).encode() + signature.tobytes(), usedforsecurity=False)
        for own, row, signature in zip(facts, cells, viewer.signatures[positions], strict=True)
    ]
    order = np.argsort([key.hexdigest() for key in keys])
    present = set(labels)
    names = [name for name in dict.fromkeys(images.source.order or ()) if name in present]
    names += sorted(present - set(names), key=lambda name: (len(name) if name.isdecimal() else np.inf, name))
    numbers = {name: number for number, name in enumerate(names)}
    return Sample(
        names,
        np.array([numbers[label] for label in labels])[order],
        [facts[index] for index in order],
        reorder_in_place(viewer.thumbnails, order),
        reorder_in_place(viewer.details, order),
        viewer.signatures[positions[order]],
        {name: values[order] for name, values in groups.items()},
        None if subjects is None else subjects[order],
    )
