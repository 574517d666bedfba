"""A pandas DataFrame or a Hugging Face Dataset, known without importing their libraries."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skindeep.core.errors import blame_input, require
from skindeep.data.labels import with_names
from skindeep.data.sources.arrow import holds_images, plain_cells
from skindeep.data.sources.base import Choices, Raw, Source, check_rows, pick_column
from skindeep.data.sources.datasets import LABEL_KEYS, feature_names
from skindeep.data.sources.manifest import Manifest
from skindeep.data.sources.memory import IMAGE_KEYS, InMemory, as_raw, first_of, is_picture, plain
from skindeep.data.sources.sheets import FILE_COLUMNS, Sheet


def is_from(library: str, kind: str, data: object) -> bool:
    return any(cls.__name__ == kind and cls.__module__.split(".")[0] == library for cls in type(data).__mro__)


def _image_column(pictures: list[str], columns: Sequence[str], where: str) -> str:
    named = first_of(IMAGE_KEYS, pictures) or (None if pictures else first_of((*FILE_COLUMNS, *IMAGE_KEYS), columns))
    return named or pick_column("image", None, pictures, columns, where)


class _Pictures(InMemory):
    def __init__(self, sheet: Sheet, images: list[object]) -> None:
        self._sheet, self._images, self.where, self.count = sheet, images, sheet.path, len(images)
        self.image_column, self.columns = sheet.files, list(sheet.columns)

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return self._sheet.cells(column, rows)

    def raw(self, row: int) -> Raw:
        return b"" if self._images[row] is None else as_raw(self._images[row], self.place(row))


def read_frame(frame: Any) -> Source:
    where = "The DataFrame"
    require(len(frame), f"{where} holds no images.")
    check_rows(len(frame), where)
    columns: dict[str, list[object]] = {}
    for name, series in frame.items():
        require(str(name) not in columns, f"{where} has two columns called {name!r}. Rename one.")
        columns[str(name)] = [None if gap else cell for cell, gap in zip(series, series.isna(), strict=True)]
    pictures = [name for name, cells in columns.items() if is_picture(next((c for c in cells if c is not None), None))]
    image = _image_column(pictures, list(columns), where)
    sheet = Sheet(where, image, {name: list(map(plain, columns[name])) for name in columns if name not in pictures})
    return _Pictures(sheet, columns[image]) if pictures else Manifest({"": sheet}, Path(), Choices())


class _HubPictures(InMemory):
    def __init__(self, dataset: Any, image: str, columns: list[str]) -> None:
        self._dataset, self._stored = dataset, dataset.with_format("arrow")
        self.where, self.count, self.image_column, self.columns = "The Dataset", len(dataset), image, columns
        self._images = self._stored.select_columns([image])
        self._is_transformed = dataset.format["type"] == "custom"
        self.cheap_to_read = not self._is_transformed

    def class_names(self, column: str) -> Sequence[str] | None:
        return feature_names(self._dataset.features[column])

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        values = self._stored.select_columns([column])[:][column]
        return with_names(plain_cells(values, rows), self.class_names(column))

    def raw(self, row: int) -> Raw:
        if self._is_transformed:
            return self._transformed(row)
        cell = self._images[row][self.image_column]
        if holds_images(cell.type):
            return as_raw(cell.to_pylist()[0] or b"", self.place(row))
        values = np.array(cell.to_pylist()[0], _leaf_type(cell.type).to_pandas_dtype())
        if values.dtype == np.int64 and 0 <= values.min() <= values.max() <= 255:
            values = values.astype(np.uint8)  # plain lists of numbers are stored so
        return as_raw(values, self.place(row))

    def _transformed(self, row: int) -> Raw:
        with blame_input(f"The Dataset's transform fails on row {row}"):
            item = self._dataset[row]
        key = first_of(("pixel_values", self.image_column, *IMAGE_KEYS), item)
        require(key, f"The Dataset's transform must return 'pixel_values' or 'image', found {list(item)}.")
        given, stored = first_of(LABEL_KEYS, item), first_of(LABEL_KEYS, self.columns)
        if given and stored:
            before, after = self._stored[row][stored].to_pylist()[0], plain(item[given])
            require(
                before == after or not (isinstance(before, int) and isinstance(after, int)),
                f"The Dataset's transform changes the label of row {row}. Change the column itself, with map().",
            )
        return as_raw(item[key], self.place(row))


def _leaf_type(kind: pa.DataType) -> pa.DataType:
    kind = getattr(kind, "storage_type", kind)
    return _leaf_type(kind.value_type) if hasattr(kind, "value_type") else kind


def _is_nested(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return hasattr(getattr(kind, "value_type", None), "value_type")


def read_hub_dataset(dataset: Any) -> Source:
    where, schema = "The Dataset", dataset.features.arrow_schema
    check_rows(len(dataset), where)
    pictures = [field.name for field in schema if holds_images(field.type) or _is_nested(field.type)]
    image, columns = _image_column(pictures, schema.names, where), [n for n in schema.names if n not in pictures]
    if pictures or dataset.format["type"] == "custom":
        return _HubPictures(dataset, image, columns)
    table = dataset.with_format("arrow")[:]
    names = {name: found for name in columns if (found := feature_names(dataset.features[name]))}
    sheet = Sheet(where, image, {name: table[name] for name in columns}, class_names=names)
    return Manifest({"": sheet}, Path(), Choices())
