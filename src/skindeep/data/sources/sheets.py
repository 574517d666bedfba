"""Tables that list image files, read into columns: CSV, JSON Lines and Parquet."""

import csv
import json
import re
import sys
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path, PurePath
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skindeep.core.errors import InputError, blame_input, require
from skindeep.core.names import name_key
from skindeep.data.sources.arrow import class_names_in, plain_cells
from skindeep.data.sources.base import check_rows, pick_column

MAX_BYTES = 2 << 30
TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl")
FILE_COLUMNS = ("path", "file_name", "filename", "file", "filepath", "file_path", "image_path", "image", "image_id")
_HEADER_WITHIN = 50
_CELLS_AT_ONCE = 200_000


class NoFileColumnError(InputError):
    pass


@dataclass
class Sheet:
    path: Path | str
    files: str  # the column that names them
    columns: dict[str, pa.ChunkedArray | list[object]]
    lines: Sequence[int] | None = None
    class_names: dict[str, list[str]] = field(default_factory=dict)
    repeated: set[str] = field(default_factory=set)  # headings that stand over two columns

    def __len__(self) -> int:
        return len(self.columns[self.files])

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        require(name_key(column) not in self.repeated, f"{self.path} has two columns called {column!r}. Rename one.")
        values = self.columns.get(column)
        if values is None:
            return [None] * len(rows)
        return [values[row] for row in rows.tolist()] if isinstance(values, list) else plain_cells(values, rows)

    def place(self, row: int) -> str:
        return f"Row {row} of {self.path}" if self.lines is None else f"Line {self.lines[row]} of {self.path}"


def _file_column(columns: Sequence[str], image: str | None) -> str | None:
    keys = {name_key(column): column for column in reversed(columns)}
    return next((keys[key] for key in map(name_key, [image] if image else FILE_COLUMNS) if key in keys), None)


def _require_file_column(path: Path, columns: Sequence[str], image: str | None) -> str:
    try:
        return _file_column(columns, image) or pick_column("image", image, [], columns, path)
    except InputError as error:
        raise NoFileColumnError(str(error)) from None


def read_sheet(path: Path, image: str | None, label: str | None, is_file: Callable[[str], bool]) -> Sheet:
    if path.suffix.lower() == ".parquet":
        return _read_parquet(path, image)
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Split it.")
    with blame_input(f"Cannot read {path}. Save it as UTF-8 text"), path.open(encoding="utf-8-sig") as file:
        if path.suffix.lower() == ".jsonl":
            _check_length(path, file, 0)
            return _read_json_lines(path, file, image)
        require("\0" not in file.read(1024), f"Cannot read {path}. Save it as UTF-8 text.")
        delimiter, number, header = _find_header(path, file, image, label)
        _check_length(path, file, number)
        return _read_csv(path, file, delimiter, number, header, _require_file_column(path, header, image), is_file)


def _check_length(path: Path, file: TextIO, skipped: int) -> None:
    """Before any row is kept."""
    file.seek(0)
    lines = -skipped
    while block := file.read(1 << 20) + file.readline():
        require("\0" not in block, f"Cannot read {path}. Save it as UTF-8 text.")
        parts = block.split("\n")
        lines += len(parts) - parts.count("")
        check_rows(lines, path)
    file.seek(0)


def _unguarded(cell: str) -> str:
    """Without the marks that keep a spreadsheet from taking text for a formula or a number."""
    cell = cell.strip()
    if cell[:1] in "'=" and (found := re.fullmatch(r"""'('*[-=+@\t\r].*)|="([^"]*)\"""", cell, re.DOTALL)):
        return found[1] or found[2]
    return cell


def _find_header(path: Path, file: TextIO, image: str | None, label: str | None) -> tuple[str, int, list[str]]:
    file.seek(0)
    found = []
    for number, line in enumerate(file.read(1 << 20).split("\n")[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            header = list(map(_unguarded, next(reader, [])))
            if _file_column(header, image):
                has_label = name_key(label or "label") in map(name_key, header)
                found.append(((not has_label, sum(map(bool, header)) < 2, number), delimiter, number, header))
    if not found:
        raise NoFileColumnError(
            f"{path} has no header row with the columns {image or 'path'!r} and {label or 'label'!r}. "
            "Add one, or name your columns by adding #image=NAME#label=NAME to the path."
        )
    return min(found)[1:]


def _records(path: Path, file: TextIO, delimiter: str, skipped: int) -> Iterator[tuple[int, list[str], list[str]]]:
    """For each record: its first line's number, its cells, and its lines."""
    held: list[str] = []

    def lines() -> Iterator[str]:
        for line in islice(file, skipped, None):
            held.append(line)
            yield line

    number = skipped + 1
    try:
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            yield number, list(map(_unguarded, cells)), held
            number += len(held)
            held.clear()
    except csv.Error as error:
        raise InputError(f"Line {number} of {path} cannot be read ({error}). Look for a stray quote.") from None


def _swallows_rows(lines: list[str], delimiter: str, files: int, is_file: Callable[[str], bool]) -> bool:
    """A cell may span lines, but a stray quote does so too, up to the next quote or the end of the file."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *later = ([*line.split(delimiter), *[""] * files][files].strip(' "\n') for line in lines)
    suffix = PurePath(first).suffix
    return any(name and ((suffix and name.endswith(suffix)) or is_file(name)) for name in later)


def _read_csv(
    path: Path,
    file: TextIO,
    delimiter: str,
    skipped: int,
    header: list[str],
    files: str,
    is_file: Callable[[str], bool],
) -> Sheet:
    width, place, numbers = len(header), header.index(files), array("q")
    heading = files.casefold()

    def rows() -> Iterator[list[str]]:
        for number, cells, lines in _records(path, file, delimiter, skipped):
            if len(lines) > 1 and _swallows_rows(lines, delimiter, place, is_file):
                raise InputError(
                    f"Line {number} of {path} has a stray quote, which swallows the rows after it. Delete the quote."
                )
            if len(cells) != width:
                require(
                    not any(cells[width:]),
                    f"Line {number} of {path} has more cells than the header. Quote cells that hold {delimiter!r}.",
                )
                cells = cells[:width] + [""] * (width - len(cells))
            # Files that were joined repeat the header.
            if any(cells) and cells[place].lstrip("\ufeff").casefold() != heading:
                numbers.append(number)
                yield cells

    # Arrow holds a cell in a few bytes more than its text; Python would need sixty.
    chunks: list[list[pa.Array]] = [[] for _ in header]
    remaining = rows()
    while block := list(islice(remaining, 1 + _CELLS_AT_ONCE // width)):
        for column, cells in zip(chunks, zip(*block, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    sheet, seen = Sheet(path, files, {}, numbers), set()
    for name, column in zip(header, chunks, strict=True):
        if name_key(name) in seen:
            sheet.repeated.add(name_key(name))
        elif name:
            sheet.columns[name] = pa.chunked_array(column, pa.string())
            seen.add(name_key(name))
    return sheet


def _read_json_lines(path: Path, file: TextIO, image: str | None) -> Sheet:
    columns: dict[str, list[object]] = {}
    numbers = array("q")
    for number, line in enumerate(file, 1):
        if not line.strip():
            continue
        with blame_input(f"Line {number} of {path} is not JSON. Write one object on each line"):
            record = json.loads(line)
        require(isinstance(record, dict), f"Line {number} of {path} is no JSON object. Write one on each line.")
        for key in record:
            if key not in columns:
                columns[key] = [None] * len(numbers)
        for key, column in columns.items():
            cell = record.get(key)
            column.append(sys.intern(cell) if isinstance(cell, str) else cell)
        numbers.append(number)
    return Sheet(path, _require_file_column(path, list(columns), image), dict(columns), numbers)


def _read_parquet(path: Path, image: str | None) -> Sheet:
    with blame_input(f"Cannot read {path} as Parquet"):
        check_rows(pq.read_metadata(path).num_rows, path)
        files = _require_file_column(path, pq.read_schema(path).names, image)
        table = pq.read_table(path)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return Sheet(path, files, columns, class_names=class_names_in(table.schema))
