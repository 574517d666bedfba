"""Another source's images, less their border."""

from collections.abc import Iterator

import numpy as np

from skindeep.data.decode import picture, shape_of
from skindeep.data.files import Unreadable
from skindeep.data.sources.base import Item, Source


class Cut(Source):
    """Cuts each image of `side` × `side` pixels to its central `kept` × `kept`, and leaves the others whole."""

    def __init__(self, whole: Source, side: int, kept: int) -> None:
        self._whole, self._side, self._kept = whole, side, kept
        self.count, self.labels, self.order = whole.count, whole.labels, whole.order
        self.white, self.warnings, self.finding = whole.white, whole.warnings, whole.finding
        self.where, self.columns, self.cheap_to_read = whole.where, whole.columns, False

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return self._whole.cells(column, rows)

    def read(self, row: int) -> Item:
        return self._cut(self._whole.read(row))

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        return map(self._cut, self._whole.stream(rows))

    def seekable(self, rows: np.ndarray) -> Source:
        return Cut(self._whole.seekable(rows), self._side, self._kept)

    def _cut(self, item: Item) -> Item:
        try:
            image = picture(item)
        except Unreadable:
            return item  # the reader skips it, and says so
        if shape_of(image)[1:] != (self._side, self._side):
            return item
        start = (self._side - self._kept) // 2
        end = start + self._kept
        if isinstance(image, np.ndarray):
            return item._replace(raw=image[start:end, start:end], window=None)
        return item._replace(raw=image.crop((start, start, end, end)), window=None)
