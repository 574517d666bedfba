"""Copies within a set, and what another set shares with DATA: images and cues."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from skindeep.copies import clusters, match
from skindeep.core.names import name_key
from skindeep.data.reader import Reader
from skindeep.scanning.results import Duplicate, Duplicates, SharedImage


def find_duplicates(read: Reader) -> Duplicates:
    near, found = clusters(read.signatures).near, defaultdict[int, list[Duplicate]](list)
    for image in np.flatnonzero(np.bincount(near)[near] > 1).tolist():
        found[near[image]].append(
            Duplicate(row=read.rows[image], path=read.names[image], label=str(read.labels[image]))
        )
    return Duplicates(
        searched=len(near), clusters=sorted(found.values(), key=lambda one: len({image.label for image in one}) == 1)
    )


def classes_in_data(names: Iterable[str], data: Reader) -> dict[str, str]:
    """What DATA calls each of these classes that it has. Bare numbers count through the order of its classes."""
    known, order = {str(label) for label in set(data.labels)}, data.images.source.order or ()
    by_key = {name_key(name): name for name in sorted(known)}
    if not any(name.isdecimal() for name in order):
        by_key |= {str(place): name for place, name in enumerate(order)}
    matched = {name: name if name in known else by_key.get(name_key(name)) for name in names}
    return {name: own for name, own in matched.items() if own is not None}


def shared_images(data: Reader, other: Reader) -> list[SharedImage]:
    """Each image of `other` that has a copy in `data`, with the nearest one."""
    names = classes_in_data(map(str, set(other.labels)), data)
    nearest = match(other.signatures, data.signatures).nearest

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
            )

    return sorted(each(), key=lambda copy: not copy.conflict)
