"""What another set shares with DATA: images, subjects and cues."""

from collections.abc import Sequence

import numpy as np

from skindeep.core.names import name_key
from skindeep.scanning.copies import CopyIndex
from skindeep.scanning.reading import Viewer
from skindeep.scanning.results import Copy, OtherSet
from skindeep.scanning.sample import Sample
from skindeep.scanning.survey import Survey


def find_copies(index: CopyIndex, data: Viewer, other: Viewer) -> list[Copy]:
    """Each image of `other` that has a near-copy in `data`, with the nearest one."""
    pairs = index.pairs(other.signatures)
    return [
        Copy(other.rows[copy], other.names[copy], data.rows[original], data.names[original])
        for copy, original in pairs[np.unique(pairs[:, 0], return_index=True)[1]].tolist()
    ]


def shared_classes(known: Sample, other: Sample, order: Sequence[str] | None) -> np.ndarray:
    """The number in `known` of each other image's class, by name, or -1. Bare numbers count through `order`."""
    names = {known.class_names[number]: number for number in known.tested.tolist()}
    numbers = {name_key(name): number for name, number in names.items()}
    if order and not any(name.isdecimal() for name in order):
        numbers |= {str(place): names[name] for place, name in enumerate(order) if name in names}
    return np.array([names.get(name, numbers.get(name_key(name), -1)) for name in other.class_names])[other.classes]


def compare_sets(
    survey: Survey, order: Sequence[str] | None, other: Sample, copies: list[Copy], subjects: list[str] | None
) -> OtherSet:
    classes = shared_classes(survey.sample, other, order)
    count = len(np.unique(classes[classes >= 0]))
    return OtherSet(
        1 / count if count > 1 else None,
        {name: cue.transfer(other, classes) for name, cue in survey.cues.items()},
        {name: cue.transfer(other, classes) for name, cue in survey.groups.items() if name in other.groups},
        copies,
        subjects,
    )
