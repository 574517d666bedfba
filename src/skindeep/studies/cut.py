"""Another source's images, less their border."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from skindeep.core.preprocess import Levels
from skindeep.data.decode import picture, shape_of
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.sources.base import Item, Source


def cut(images: ImageSet, side: int, kept: int) -> ImageSet:
    """Each image of `side` × `side` pixels keeps its central `kept` × `kept`, and the others stay whole."""
    return replace(images, source=_Cut(images.source, side, kept, images.chosen_levels), chosen_levels=None)


class _Cut(Source):
    def __init__(self, whole: Source, side: int, kept: int, levels: Levels | None) -> None:
        self._whole, self._side, self._kept, self._levels = whole, side, kept, levels
        self.count, self.labels, self.order = whole.count, whole.labels, whole.order
        self.warnings, self.finding = whole.warnings, whole.finding
        self.where, self.columns, self.cheap_to_read = whole.where, whole.columns, False

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return self._whole.cells(column, rows)

    def read(self, row: int) -> Item:
        return self._cut(self._whole.read(row))

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        return map(self._cut, self._whole.stream(rows))

    def seekable(self, rows: np.ndarray) -> Source:
        return _Cut(self._whole.seekable(rows), self._side, self._kept, self._levels)

    def _cut(self, item: Item) -> Item:
        try:
            image = picture(item, self._levels)
        except Unreadable:
            return item  # the reader skips it, and says so
        if shape_of(image)[1:] != (self._side, self._side):
            return item
        start = (self._side - self._kept) // 2
        end = start + self._kept
        if isinstance(image, np.ndarray):
            return item._replace(raw=image[start:end, start:end])
        return item._replace(raw=image.crop((start, start, end, end)))
