"""Tables that list image files, read into columns: CSV, JSON Lines and Parquet."""

import csv
import json
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, tee
from pathlib import Path, PurePath
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skindeep.core.errors import InputError, blame_input, require
from skindeep.core.names import name_key
from skindeep.data.cells import first_of
from skindeep.data.labels import Place, with_names
from skindeep.data.sources.arrow import class_names_in, plain_cells
from skindeep.data.sources.base import Choices, check_rows, pick_column

MAX_BYTES = 2 << 30
TEXT_SUFFIXES = (".csv", ".tsv", ".jsonl")
FILE_COLUMNS = ("path", "file_name", "filename", "file", "filepath", "file_path", "image_path", "image", "image_id")
_HEADER_WITHIN = 50
_CELLS_AT_ONCE = 200_000


class NoImagesListedError(InputError):
    """The table is about something else."""


@dataclass
class Sheet:
    path: Path | str
    files: str  # the column of images
    columns: dict[str, pa.ChunkedArray | np.ndarray | list[object]]
    count: int
    class_names: dict[str, list[str]] = field(default_factory=dict)
    place: Place | None = None  # where it is more than the row's number
    repeated: set[str] = field(default_factory=set)  # headings that stand over two columns

    def __len__(self) -> int:
        return self.count

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        require(name_key(column) not in self.repeated, f"{self.path} has two columns called {column!r}. Rename one.")
        values = self.columns.get(column)
        if values is None or isinstance(values, list):
            return [None] * len(rows) if values is None else [values[row] for row in rows.tolist()]
        cells = values[rows].tolist() if isinstance(values, np.ndarray) else plain_cells(values, rows)
        return with_names(cells, self.class_names.get(column))

    def place_of(self, row: int) -> str:
        return self.place(row) if self.place else f"Row {row} of {self.path}"


def joined(sheets: list[Sheet], rows: list[int] | None = None) -> Sheet:
    """The sheets one below the other, or these rows of them. Row -1 is empty."""
    starts, first = np.cumsum([0, *map(len, sheets)]), sheets[0]
    order = range(starts[-1]) if rows is None else rows

    def place(row: int) -> str:
        number = int(starts.searchsorted(order[row], "right")) - 1
        return str(first.path) if number < 0 else sheets[number].place_of(order[row] - starts[number])

    whole = Sheet(first.path, first.files, {}, len(order), place=place)
    whole.repeated = {name for sheet in sheets for name in sheet.repeated}
    for name in dict.fromkeys(name for sheet in sheets for name in sheet.columns):
        parts = (replace(sheet, repeated=set()).cells(name, np.arange(len(sheet))) for sheet in sheets)
        cells = [*chain(*parts), None]
        whole.columns[name] = [cells[row] for row in order]
    names = first.class_names.items()
    whole.class_names = {key: own for key, own in names if all(s.class_names.get(key) == own for s in sheets)}
    return whole


def _file_column(columns: Sequence[str], image: str | None) -> str | None:
    return first_of([image] if image else FILE_COLUMNS, columns)


def _require_file_column(path: Path, columns: Sequence[str], image: str | None) -> str:
    try:
        return _file_column(columns, image) or pick_column("image", image, [], columns, path)
    except InputError as error:
        raise NoImagesListedError(str(error)) from None


def _by_line(path: Path, files: str, numbers: Sequence[int]) -> Sheet:
    return Sheet(path, files, {}, len(numbers), place=lambda row: f"Line {numbers[row]} of {path}")


def read_sheet(path: Path, choices: Choices, is_file: Callable[[str], bool]) -> Sheet:
    if path.suffix.lower() == ".parquet":
        with blame_input(f"Cannot read {path} as Parquet"):
            check_rows(pq.read_metadata(path).num_rows, path)
            files, table = _require_file_column(path, pq.read_schema(path).names, choices.image), pq.read_table(path)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        return Sheet(path, files, columns, len(table), class_names_in(table.schema))
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Split it.")
    with blame_input(f"Cannot read {path}. Save it as UTF-8 text"), path.open(encoding="utf-8-sig") as file:
        start = file.read(1 << 20)
        require("\0" not in start, f"Cannot read {path}. Save it as UTF-8 text.")
        require(start.strip(",;| \t\n"), f"{path} is empty, so it lists no images. Fill it in, or remove it.")
        if path.suffix.lower() == ".jsonl":
            _check_length(path, file, 0)
            return _read_json_lines(path, file, choices.image)
        header = _find_header(path, start, choices)
        _check_length(path, file, header.line)
        return _read_csv(path, file, header, is_file)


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
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return cell[1:].strip() if cell[:1] == "'" and re.match(r"'+[-=+@\t\r]", cell) else cell.strip()


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    files: str


def _find_header(path: Path, start: str, choices: Choices) -> _Header:
    found, label = [], choices.label or "label"
    for number, line in enumerate(start.split("\n")[:_HEADER_WITHIN], 1):
        for delimiter in ",;\t|":
            reader = csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            names = list(map(_unguarded, next(reader, [])))
            if files := _file_column(names, choices.image):
                found.append(_Header(number, delimiter, names, files))
    if not found:
        raise NoImagesListedError(
            f"{path} has no header row with the columns {choices.image or 'path'!r} and {label!r}. "
            "Add one, or name your columns by adding #image=NAME#label=NAME to the path."
        )
    return min(found, key=lambda header: (not first_of([label], header.names), sum(map(bool, header.names)) < 2))


def _swallows_rows(lines: list[str], delimiter: str, files: int, is_file: Callable[[str], bool]) -> bool:
    """A cell may span lines, but a stray quote does so too, up to the next quote or the end of the file."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *later = ([*line.split(delimiter), *[""] * files][files].strip(' "\n') for line in lines)
    suffix = PurePath(first).suffix
    return any(name and ((suffix and name.endswith(suffix)) or is_file(name)) for name in later)


def _csv_rows(
    path: Path, file: TextIO, header: _Header, is_file: Callable[[str], bool]
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its first line."""
    width, place, delimiter = len(header.names), header.names.index(header.files), header.delimiter
    parsed, raw = tee(islice(file, header.line, None))
    reader, done = csv.reader(parsed, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for record in reader:
            number, lines, done = header.line + done + 1, list(islice(raw, reader.line_num - done)), reader.line_num
            if len(lines) > 1 and _swallows_rows(lines, delimiter, place, is_file):
                raise InputError(f"Line {number} of {path} has a stray quote, which swallows later rows. Delete it.")
            cells = [*map(_unguarded, record), *[""] * (width - len(record))]
            if any(cells[width:]):
                raise InputError(
                    f"Line {number} of {path} has more cells than the header. Quote any with {delimiter!r}."
                )
            # Files that were joined repeat the header.
            if any(cells) and cells[place].lstrip("\ufeff").casefold() != header.files.casefold():
                yield number, cells[:width]
    except csv.Error as error:
        number = header.line + done + 1
        raise InputError(f"Line {number} of {path} cannot be read ({error}). Look for a stray quote.") from None


def _read_csv(path: Path, file: TextIO, header: _Header, is_file: Callable[[str], bool]) -> Sheet:
    # Arrow holds a cell in a few bytes more than its text; Python would need sixty.
    chunks: list[list[pa.Array]] = [[] for _ in header.names]
    rows, numbers = _csv_rows(path, file, header, is_file), array("q")
    while block := dict(islice(rows, 1 + _CELLS_AT_ONCE // len(chunks))):
        numbers.extend(block)
        for column, cells in zip(chunks, zip(*block.values(), strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    sheet, counts = _by_line(path, header.files, numbers), Counter(map(name_key, header.names))
    sheet.repeated = {key for key, count in counts.items() if key and count > 1}
    for name, column in zip(header.names, chunks, strict=True):
        if name and counts.pop(name_key(name), 0):
            sheet.columns[name] = pa.chunked_array(column, pa.string())
    return sheet


def _read_json_lines(path: Path, file: TextIO, image: str | None) -> Sheet:
    numbers = array("q")
    columns: dict[str, list[object]] = defaultdict(lambda: [None] * len(numbers))
    for number, line in (pair for pair in enumerate(file, 1) if pair[1].strip()):
        with blame_input(f"Line {number} of {path} is no JSON object. Write one on each line"):
            for key, cell in (dict.fromkeys(columns) | json.loads(line)).items():
                columns[key].append(sys.intern(cell) if isinstance(cell, str) else cell)
        numbers.append(number)
    return replace(_by_line(path, _require_file_column(path, list(columns), image), numbers), columns=dict(columns))
