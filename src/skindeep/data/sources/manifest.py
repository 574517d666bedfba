"""A table that lists image files: a manifest, or the metadata files of a folder."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from skindeep.core.errors import InputError, require
from skindeep.data.cells import as_text
from skindeep.data.labels import ONE_AT_A_TIME, answers_to, with_names
from skindeep.data.sources.arrow import plain_cells
from skindeep.data.sources.base import Choices, Item, check_rows
from skindeep.data.sources.locate import Locator, is_file, tidy_path
from skindeep.data.sources.sheets import Sheet, read_sheet
from skindeep.data.sources.table import Table

_ROWS_AT_ONCE = 100_000
_FILES_TRIED = 1000


class Manifest(Table):
    """`sheets` maps the folder that each one's paths count from, as a prefix below the root, to the sheet."""

    def __init__(self, sheets: dict[str, Sheet], root: Path, choices: Choices) -> None:
        self._sheets = list(sheets.values())
        self._sheet_rows: np.ndarray | None = None  # where rows are not in the sheets' order
        self._starts = np.cumsum([0, *map(len, self._sheets)])
        self.count, self.where = int(self._starts[-1]), self._sheets[0].path
        check_rows(self.count, self.where)
        self.columns = list(dict.fromkeys(column for sheet in self._sheets for column in sheet.columns))
        self.image_column, self.asked_label = self._sheets[0].files, choices.label
        self.folder, self.locator = root, Locator(root)
        if choices.root is not None and not self.holds("root", choices.root):
            self.locator = Locator(root / Path(tidy_path(choices.root)).expanduser(), searches=True)
            require(self.locator.root.is_dir(), f"#root= names no folder: {self.locator.root} does not exist.")
        blocks = [block for prefix, sheet in sheets.items() for block in _paths(prefix, sheet)]
        self._files = pa.chunked_array(blocks, pa.large_string())

    def extend(self, sheet: Sheet) -> None:
        self._sheets, self.count = [*self._sheets, sheet], self.count + len(sheet)
        self._starts = np.append(self._starts, self.count)
        self._files = pa.chunked_array([*self._files.chunks, *_paths("", sheet)], pa.large_string())

    def reorder(self, order: np.ndarray) -> None:
        self._files, self._sheet_rows = self._files.take(order), order

    def _in_sheets(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._sheet_rows is None else self._sheet_rows[rows]

    def typed_name(self, row: int) -> str:
        return self._files[row].as_py()

    def read_name(self, row: int) -> str:
        return self.locator.find(self.typed_name(row)) or self.typed_name(row)

    def path_of(self, row: int, name: str) -> Path:
        return self.locator.root / name

    def read(self, row: int) -> Item:
        name = self.read_name(row)
        return self._item(row, name, self.path_of(row, name))

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        rows = self._in_sheets(rows)
        if len(self._sheets) == 1:
            return with_names(self._sheets[0].cells(column, rows), self._sheets[0].class_names.get(column))
        cells: list[object] = [None] * len(rows)
        for sheet, start in zip(self._sheets, self._starts, strict=False):
            positions = np.flatnonzero((rows >= start) & (rows < start + len(sheet)))
            found = with_names(sheet.cells(column, rows[positions] - start), sheet.class_names.get(column))
            for position, cell in zip(positions.tolist(), found, strict=True):
                cells[position] = cell
        return cells

    def class_names(self, column: str) -> Sequence[str] | None:
        orders = [sheet.class_names.get(column) for sheet in self._sheets if column in sheet.columns]
        return orders[0] if orders and all(names == orders[0] for names in orders) else None

    def place(self, row: int) -> str:
        row = row if self._sheet_rows is None else int(self._sheet_rows[row])
        number = int(self._starts.searchsorted(row, "right")) - 1
        return self._sheets[number].place(row - int(self._starts[number]))

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        firsts = self._first_rows(rows)
        kept = rows[firsts == rows][span]
        if not len(kept):
            return kept
        involved = (firsts >= kept[0]) & (firsts <= kept[-1])
        rows, firsts = rows[involved], firsts[involved]
        super().choose(rows, slice(None), finding)
        if self.labels is not None and "-1" in self.labels:
            where = self.place(self.labels.index("-1"))
            raise InputError(f"{where} has the label -1, which marks an unlabelled image. Label it, or leave it out.")
        if len(kept) < len(rows):
            self._merge_repeats(rows[firsts != rows], firsts[firsts != rows], finding)
        self._require_files(kept)
        return kept

    def _first_rows(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the first that names the same file."""
        parts = (plain_cells(self._files, part) for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE))
        hashes = np.fromiter((hash(name) for part in parts for name in part), np.int64, len(rows))
        # Only names whose hash occurs twice are held and compared.
        ordered = np.sort(hashes)
        suspects = np.flatnonzero(np.isin(hashes, [hash(""), *ordered[1:][ordered[1:] == ordered[:-1]]]))
        firsts, seen = rows.copy(), dict[object, int]()
        for position, name in zip(suspects.tolist(), plain_cells(self._files, rows[suspects]), strict=True):
            row = int(rows[position])
            if not name:
                raise InputError(f"{self.place(row)} has no {self.image_column}. Fill it in, or delete the line.")
            firsts[position] = seen.setdefault(name, row)
        return firsts

    def _merge_repeats(self, rows: np.ndarray, firsts: np.ndarray, finding: str | None) -> None:
        """A table with one row for each finding of an image lists the image several times."""
        labels = list(self.labels or ())
        lists_findings = finding is not None and self.find_column(finding) is None
        for row, first in zip(rows.tolist(), firsts.tolist(), strict=True):
            if labels[row] != labels[first]:
                require(
                    lists_findings,
                    f"{self.place(row)} labels {self.typed_name(row)} {labels[row]!r}, but it was {labels[first]!r} "
                    "before. Delete the wrong one." + ("" if finding else f" If both hold: {ONE_AT_A_TIME}"),
                )
                labels[first] = answers_to(finding or "")[1]
        note = f"{len(rows)} row(s) of {self.where} repeat an earlier one; each image counts once."
        self.labels, self.warnings = labels, [*self.warnings, note]

    def _require_files(self, rows: np.ndarray) -> None:
        if any(
            is_file(self.path_of(row, self.read_name(row))) for row in rows[:: 1 + len(rows) // _FILES_TRIED].tolist()
        ):
            return
        root, name = self.locator.root, self.typed_name(int(rows[0]))
        require(
            isinstance(self.where, Path), f"{self.where} names no file that exists, such as {(root / name).absolute()}."
        )
        nearby = islice((folder for folder in [*sorted(root.glob("*/")), root / ".."] if folder.is_dir()), 100)
        holders = [folder.name for folder in nearby if Locator(folder).has(name)]
        raise InputError(
            f"None of the files in {self.where} exists, such as {root / name}. Write each path in full or from the "
            f"manifest's own folder, or add #root={holders[0] if len(holders) == 1 else 'FOLDER'} to the path."
        )


def _paths(prefix: str, sheet: Sheet) -> Iterator[pa.Array]:
    def tidy(cell: object) -> str:
        name = tidy_path(cell.strip() if isinstance(cell, str) else as_text(cell))
        return (name if name.startswith("/") else prefix + unicodedata.normalize("NFC", name)) if name else ""

    for start in range(0, len(sheet), _ROWS_AT_ONCE):
        cells = sheet.cells(sheet.files, np.arange(start, min(len(sheet), start + _ROWS_AT_ONCE)))
        yield pa.array(list(map(tidy, cells)), pa.large_string())


def read_manifest(path: Path, choices: Choices) -> Manifest:
    locator = Locator(path.parent / (choices.root or ""))
    sheet = read_sheet(path, choices.image, choices.label, locator.has)
    return Manifest({"": sheet}, path.parent, choices)
