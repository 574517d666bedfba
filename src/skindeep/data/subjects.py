"""Tells the command's pseudonyms which ids its data holds, and which names may give one away."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from skindeep.core.pseudonyms import pseudonyms
from skindeep.data.imageset import ImageSet


def keep_private(subject: str | None, sets: Iterable[ImageSet | None]) -> None:
    """Call it once the folder is claimed, and before anything is read or written."""
    known, given = pseudonyms(), [images for images in sets if images is not None]
    known.column = known.column or subject
    if not known.column:
        return
    every_id = set[str]()  # also of the rows that a filter leaves out
    for images in (images for images in given if images.has_column(known.column)):
        known.numbers(images.column(known.column))
        every_id.update(replace(images, rows=np.arange(images.source.count)).column(known.column).tolist())
    for images in given:
        known.add_source(images.name, sorted(every_id, key=len, reverse=True))


def note_files(images: ImageSet, rows: Sequence[int], read: Sequence[str], skipped: Sequence[str]) -> None:
    """After a pass over `images`, of which `rows` could be read."""
    known, ids = pseudonyms(), None
    if not known.column:
        return
    if images.has_column(known.column):
        column, is_read = images.column(known.column), np.isin(images.rows, rows)
        ids = [*column[is_read], *column[~is_read]]
    known.add_files([*read, *skipped], ids)


def shown_values(column: str, values: np.ndarray) -> np.ndarray:
    """A column as results show it: that of the subjects has their numbers."""
    known = pseudonyms()
    return np.array(known.numbers(values)).astype(str) if known.is_private(column) else values
