"""A pandas DataFrame or a Hugging Face Dataset, known without importing their libraries."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skindeep.core.errors import blame_input, require
from skindeep.data.cells import first_of
from skindeep.data.sources.arrow import holds_images
from skindeep.data.sources.base import Choices, Raw, Source, check_rows, pick_column
from skindeep.data.sources.datasets import LABEL_KEYS, feature_names
from skindeep.data.sources.manifest import Manifest
from skindeep.data.sources.memory import IMAGE_KEYS, InMemory, as_raw, is_picture, plain
from skindeep.data.sources.sheets import FILE_COLUMNS, Sheet


def is_from(library: str, kind: str, data: object) -> bool:
    return any(cls.__name__ == kind and cls.__module__.split(".")[0] == library for cls in type(data).__mro__)


def _image_column(pictures: list[str], columns: Sequence[str], where: str) -> str:
    named = first_of(IMAGE_KEYS, pictures) or (None if pictures else first_of((*FILE_COLUMNS, *IMAGE_KEYS), columns))
    return named or pick_column("image", None, pictures, columns, where)


class _Pictures(InMemory):
    def __init__(self, sheet: Sheet, image_of: Callable[[int], object], cheap_to_read: bool = True) -> None:
        self.hold(sheet)
        self._image_of, self.cheap_to_read = image_of, cheap_to_read

    def raw(self, row: int) -> Raw:
        return b"" if (image := self._image_of(row)) is None else as_raw(image, self.place(row))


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
    cells = {name: list(map(plain, columns[name])) for name in columns if name not in pictures}
    sheet = Sheet(where, image, dict(cells), len(frame))
    return _Pictures(sheet, columns[image].__getitem__) if pictures else Manifest(sheet, Path(), Choices())


def _stored_image(images: Any, row: int) -> object:
    from datasets.utils.file_utils import xopen

    column = images[row][0]
    cell = column.to_pylist()[0]
    if isinstance(cell, dict) and not cell["bytes"] and "://" in (cell.get("path") or ""):  # as in an archive
        with blame_input(f"Cannot read {cell['path']}"), xopen(cell["path"], "rb") as file:
            return file.read()
    if cell is None or holds_images(column.type):
        return cell
    values = np.array(cell, _leaf_type(column.type).to_pandas_dtype())
    # Plain lists of whole numbers are stored in 64 bits.
    return values.astype(np.uint8) if values.dtype == np.int64 and 0 <= values.min() <= values.max() <= 255 else values


def _transformed_image(dataset: Any, sheet: Sheet, row: int) -> object:
    with blame_input(f"The Dataset's transform fails on row {row}"):
        item = dataset[row]
    key = first_of(("pixel_values", sheet.files, *IMAGE_KEYS), item)
    require(key, f"The Dataset's transform must return 'pixel_values' or 'image', found {list(item)}.")
    if (given := first_of(LABEL_KEYS, item)) and (stored := first_of(LABEL_KEYS, sheet.columns)):
        before, after = replace(sheet, class_names={}).cells(stored, np.array([row]))[0], plain(item[given])
        require(
            before == after or not (isinstance(before, int) and isinstance(after, int)),
            f"The Dataset's transform changes the label of row {row}. Change the column itself, with map().",
        )
    return item[key]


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
    # The format may select the image and the label among several. The other columns stay of use.
    selected = dataset.format["columns"] or schema.names
    image = _image_column([name for name in pictures if name in selected] or pictures, schema.names, where)
    hidden = set(LABEL_KEYS[:2]) - set(selected) if first_of(LABEL_KEYS, selected) else set()
    columns, stored = [name for name in schema.names if name not in {*pictures, *hidden}], dataset.with_format("arrow")
    table = stored.select_columns(columns)[:] if columns else {}
    names = {name: found for name in columns if (found := feature_names(dataset.features[name]))}
    sheet = Sheet(where, image, {name: table[name] for name in columns}, len(dataset), names)
    if dataset.format["type"] == "custom":
        return _Pictures(sheet, partial(_transformed_image, dataset, sheet), cheap_to_read=False)
    if pictures:
        return _Pictures(sheet, partial(_stored_image, stored.select_columns([image])))
    return Manifest(sheet, Path(), Choices())
