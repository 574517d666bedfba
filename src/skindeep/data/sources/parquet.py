"""Parquet files in the Hugging Face image layout."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skindeep.core.errors import InputError, blame_input, require, some, unknown
from skindeep.data.sources.base import Item, Label, Source, check_rows, clean_name, pick_column, to_labels


def _class_names(schema: pa.Schema, column: str) -> list[str] | None:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    names = features.get(column, {}).get("names")
    return [clean_name(name) for name in names] if names else None


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _refuse_mixed_splits(shards: list[Path]) -> None:
    pattern = r"(?:^|[-_.])(train|val|validation|test|extra)(?=[-_.]|$)"
    splits = {s: re.findall(pattern, s.stem) or re.findall(pattern, s.parent.name) for s in shards}
    examples = {found[0]: shard for shard, found in splits.items() if found}
    if len(examples) > 1:
        patterns = [s.with_name(f"*{name}*.parquet" if name in s.stem else "*.parquet") for name, s in examples.items()]
        raise InputError(f"These Parquet files hold several splits. Pass one of them, in quotes: {some(patterns)}.")


class Parquet(Source):
    def __init__(self, shards: list[Path], image: str | None, label: str | None) -> None:
        _refuse_mixed_splits(shards)
        self._shards, where = shards, shards[0]
        with blame_input(f"Cannot read {where} as Parquet"):
            self._schema = schema = pq.read_schema(where)
            self.count = sum(pq.read_metadata(shard).num_rows for shard in shards)
            check_rows(self.count, where)
            images = [field.name for field in schema if _holds_images(field.type)]
            self._image = pick_column("image", image, images, schema.names, where)
            require(self._image in images, f"The column {self._image!r} of {where} holds no images.")
            labels = [name for name in schema.names if name.lower() == "label"] or [
                name for name in schema.names if re.search("label|class|target|category", name.lower())
            ]
            label = pick_column("label", label, labels, schema.names, where)
            orders = [_class_names(pq.read_schema(shard), label) for shard in shards]
            self.order = orders[0] if all(order == orders[0] for order in orders) else None
            self.labels: list[Label] = []
            for shard, order in zip(shards, orders, strict=True):
                self.labels += to_labels(pq.read_table(shard, columns=[label])[0].to_pylist(), order, shard)

    def column(self, name: str) -> Sequence[object]:
        if name not in self._schema.names or name == self._image:
            raise unknown("data option or column", name, ["rows", "max", *self._schema.names])
        values: list[object] = []
        for shard in self._shards:
            table = pq.read_table(shard, columns=[name])
            names = _class_names(table.schema, name)
            values += to_labels(table[0].to_pylist(), names, shard) if names else table[0].to_pylist()
        return values

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        start = 0
        for shard in self._shards:
            with (
                blame_input(f"Cannot read {shard} as Parquet"),
                pq.ParquetFile(shard, buffer_size=1 << 20, pre_buffer=False) as file,
            ):
                for group in range(file.num_row_groups):
                    end = start + file.metadata.row_group(group).num_rows
                    if len(_between(rows, start, end)):
                        for batch in file.iter_batches(64, [group], [self._image], use_threads=False):
                            wanted = _between(rows, start, start + len(batch))
                            for row, cell in zip(
                                wanted.tolist(), batch[0].take(wanted - start).to_pylist(), strict=True
                            ):
                                yield self._item(shard, row, cell)
                            start += len(batch)
                    start = end

    def _item(self, shard: Path, row: int, cell: Any) -> Item:
        content, path = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
        raw = shard.parent / path if content is None and path else content or b""
        return Item(path or f"row {row}", raw, self.labels[row])

    def seekable(self, rows: np.ndarray) -> Source:
        return _Unpacked(rows, self.stream(rows))


def _between(rows: np.ndarray, start: int, end: int) -> np.ndarray:
    return rows[np.searchsorted(rows, start) : np.searchsorted(rows, end)]


class _Unpacked(Source):
    """Encoded images in a temporary file, since Parquet reads only whole row groups."""

    def __init__(self, rows: np.ndarray, items: Iterator[Item]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (lives as long as the source)
        self._index: dict[int, tuple[Item, int, int]] = {}
        for row, item in zip(rows.tolist(), items, strict=True):
            if isinstance(item.raw, bytes):
                self._index[row] = item._replace(raw=b""), self._file.tell(), self._file.write(item.raw)
            else:
                self._index[row] = item, 0, 0

    def read(self, row: int) -> Item:
        item, offset, length = self._index[row]
        self._file.seek(offset)
        return item._replace(raw=self._file.read(length)) if length else item
