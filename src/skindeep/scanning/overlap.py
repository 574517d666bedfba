"""Copies within a set, and what another set shares with DATA: images and cues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from skindeep.copies import clusters, match
from skindeep.core.names import name_key
from skindeep.data.reader import Reader
from skindeep.scanning.results import Duplicate, Duplicates, SharedImage


def find_duplicates(read: Reader) -> Duplicates:
    sets, found = clusters(read.signatures), defaultdict[int, list[Duplicate]](list)
    is_equal = (np.bincount(sets.exact)[sets.exact] > 1).tolist()
    for at in np.flatnonzero(np.bincount(sets.near)[sets.near] > 1).tolist():
        image = Duplicate(row=read.rows[at], path=read.names[at], label=str(read.labels[at]), equal=is_equal[at])
        found[sets.near[at]].append(image)
    ordered = sorted(found.values(), key=lambda one: len({image.label for image in one}) == 1)
    return Duplicates(searched=len(is_equal), clusters=ordered)


def classes_in_data(names: Iterable[str], data: Reader) -> dict[str, str]:
    """What DATA calls each of these classes that it has. Bare numbers count through the order of its classes."""
    known, order = {str(label) for label in set(data.labels)}, data.images.source.order or ()
    by_key = {name_key(name): name for name in sorted(known)}
    if not any(name.isdecimal() for name in order):
        by_key |= {str(place): name for place, name in enumerate(order)}
    matched = {name: name if name in known else by_key.get(name_key(name)) for name in names}
    return {name: own for name, own in matched.items() if own is not None}


def shared_images(data: Reader, other: Reader) -> tuple[list[SharedImage], int]:
    """Each image of `other` that has a copy in `data`, with the nearest one; and how many more are `crowded`."""
    names = classes_in_data(map(str, set(other.labels)), data)
    equal, _, crowded, nearest = match(other.signatures, data.signatures)

    def each() -> Iterator[SharedImage]:
        for copy in np.flatnonzero(nearest >= 0).tolist():
            original = int(nearest[copy])
            label, known = str(other.labels[copy]), str(data.labels[original])
            yield SharedImage(
                row=other.rows[copy],
                path=other.names[copy],
                original_row=data.rows[original],
                original_path=data.names[original],
                label=label,
                original_label=known,
                conflict=names.get(label, known) != known,
                equal=bool(equal[copy]),
            )

    return sorted(each(), key=lambda copy: not copy.conflict), int(crowded.sum())
