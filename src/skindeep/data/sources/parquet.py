"""Parquet files in the Hugging Face image layout."""

import glob
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from skindeep.core.errors import blame_input, require
from skindeep.data.sources.arrow import class_names_in, encoded_image, holds_images
from skindeep.data.sources.base import Choices, Item, Raw, Source, pick_images
from skindeep.data.sources.metadata import METADATA_FILES
from skindeep.data.sources.sheets import Sheet, joined
from skindeep.data.sources.splits import refuse_mixed_shards
from skindeep.data.sources.table import TableSource


def picture_columns(shard: Path) -> list[str]:
    with blame_input(f"Cannot read {shard} as Parquet"):
        return [field.name for field in pq.read_schema(shard) if holds_images(field.type)]


def shards_at(path: Path) -> list[Path]:
    if path.is_dir():
        has_metadata = any((path / name).is_file() for name in METADATA_FILES)
        found = [shard for shard in path.glob("*.parquet") if not has_metadata or picture_columns(shard)]
        found += [] if (path / "data").resolve() == path.resolve() else path.glob("data/*.parquet")
        # A table of notes beside the class folders is not the data.
        folders = (entry for entry in path.iterdir() if entry.is_dir() and not entry.samefile(path))
        if any(folder.name[0] not in "._" and folder.name != "data" for folder in folders):
            found = []
    else:
        found = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    return sorted(file for file in found if file.suffix.lower() == ".parquet" and not file.name.startswith("."))


class Parquet(TableSource):
    def __init__(self, shards: list[Path], choices: Choices) -> None:
        refuse_mixed_shards(shards)
        self._shards, self.asked_label, self.picture_columns = shards, choices.label, picture_columns(shards[0])
        self._parts = []
        for shard in shards:
            with blame_input(f"Cannot read {shard} as Parquet"):
                count, schema = pq.read_metadata(shard).num_rows, pq.read_schema(shard)
            self._parts.append(Sheet(shard, "", {}, count, class_names_in(schema)))
        names = pq.read_schema(shards[0]).names
        image = pick_images(choices, self.picture_columns, names, shards[0])
        require(image in self.picture_columns, f"The column {image!r} of {shards[0]} holds no images.")
        self.hold(replace(joined(self._parts), files=image))
        self.columns = [name for name in names if name not in self.picture_columns]

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        cells, start = list[object](), 0
        for part in self._parts:
            if len(wanted := _between(rows, start, start + len(part))):
                with blame_input(f"Cannot read the column {column!r} of {part.path}"):
                    values = pq.read_table(part.path, columns=[column])[0]
                cells += replace(part, columns={column: values}).cells(column, wanted - start)
            start += len(part)
        return cells

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        for row, (name, raw) in zip(rows.tolist(), self.pictures(self.image_column, rows), strict=True):
            yield self._item(row, name or f"row {row}", raw)

    def pictures(self, column: str, rows: np.ndarray) -> Iterator[tuple[str | None, Raw]]:
        start = 0
        for shard in self._shards:
            with (
                blame_input(f"Cannot read {shard} as Parquet"),
                pq.ParquetFile(shard, buffer_size=1 << 20, pre_buffer=False) as file,
            ):
                for group in range(file.num_row_groups):
                    end = start + file.metadata.row_group(group).num_rows
                    if len(_between(rows, start, end)):
                        for batch in file.iter_batches(64, [group], [column], use_threads=False):
                            wanted = _between(rows, start, start + len(batch))
                            for cell in batch[0].take(wanted - start).to_pylist():
                                yield encoded_image(cell, shard.parent)
                            start += len(batch)
                    start = end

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
            rest, content = (item._replace(raw=b""), item.raw) if isinstance(item.raw, bytes) else (item, b"")
            self._index[row] = rest, self._file.tell(), self._file.write(content)

    def read(self, row: int) -> Item:
        item, offset, length = self._index[row]
        self._file.seek(offset)
        return item._replace(raw=self._file.read(length)) if length else item
