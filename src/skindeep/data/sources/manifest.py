"""A table that lists image files."""

import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from skindeep.core.errors import InputError, require
from skindeep.data.cells import as_text, is_missing_label
from skindeep.data.labels import ONE_AT_A_TIME, answers_to
from skindeep.data.sources.base import Choices, Item
from skindeep.data.sources.locate import Locator, is_file, tidy_path
from skindeep.data.sources.sheets import Sheet, read_sheet
from skindeep.data.sources.table import TableSource

_ROWS_AT_ONCE = 100_000
_FILES_TRIED = 1000


def typed_paths(sheet: Sheet) -> Iterator[str]:
    for rows in np.array_split(np.arange(len(sheet)), 1 + len(sheet) // _ROWS_AT_ONCE):
        for cell in sheet.cells(sheet.files, rows):
            name = tidy_path(cell.strip() if isinstance(cell, str) else as_text(cell))
            yield name if name.startswith("/") else unicodedata.normalize("NFC", name)


def locator_for(folder: Path, root: str | None) -> Locator:
    locator = Locator(folder / Path(tidy_path(root or "")).expanduser(), searches=root is not None)
    require(locator.root.is_dir(), f"#root= names no folder: {locator.root} does not exist.")
    return locator


class Manifest(TableSource):
    locator: Locator

    def __init__(self, sheet: Sheet, folder: Path, choices: Choices) -> None:
        self.hold(sheet)
        self.asked_label, self._files = choices.label, pa.array(typed_paths(sheet), pa.large_string())
        self.locator = locator_for(folder, None if self.holds("root", choices.root) else choices.root)

    def file_of(self, row: int) -> tuple[str, Path]:
        name = self.locator.find(typed := self._files[row].as_py()) or typed
        return name, self.locator.root / name

    def read(self, row: int) -> Item:
        return self._item(row, *self.file_of(row))

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        files = self._files.take(rows).dictionary_encode()
        if (empty := files.dictionary.index("").as_py()) >= 0:
            where = self.place(int(rows[files.indices.index(empty).as_py()]))
            raise InputError(f"{where} has no {self.image_column}. Fill it in, or delete the line.")
        # For each row, the first that names the same file.
        firsts = rows[np.unique(files.indices, return_index=True)[1]][files.indices]
        kept = rows[firsts == rows][span]
        if not len(kept):
            return kept
        involved = (firsts >= kept[0]) & (firsts <= kept[-1])
        rows, firsts = rows[involved], firsts[involved]
        super().choose(rows, slice(None), finding)
        self._require_labels(rows)
        if len(kept) < len(rows):
            self._merge_repeats(rows[firsts != rows], firsts[firsts != rows], finding)
        self._require_files(kept)
        return kept

    def _require_labels(self, rows: np.ndarray) -> None:
        # In text, nothing tells R's NA from a class of that name, but for the user who names the column.
        is_text = isinstance(self.where, Path) and self.asked_label is None and self.order is None
        for label in dict.fromkeys(labels := self.labels_of(rows)):
            if label == "-1" or (is_text and is_missing_label(str(label))):
                advice = (
                    "" if label == "-1" else " If it is a class, name its column by adding #label=NAME to the path."
                )
                raise InputError(
                    f"{self.place(int(rows[labels.index(label)]))} has the label {label}, which marks an unlabelled "
                    f"image. Label it, or leave it out.{advice}"
                )

    def _merge_repeats(self, rows: np.ndarray, firsts: np.ndarray, finding: str | None) -> None:
        """A table with one row for each finding of an image lists the image several times."""
        labels = list(self.labels or ())
        lists_findings = finding is not None and self.find_column(finding) is None
        for row, first in zip(rows.tolist(), firsts.tolist(), strict=True):
            if labels[row] != labels[first]:
                require(
                    lists_findings,
                    f"{self.place(row)} labels {self._files[row]} {labels[row]!r}, but it was {labels[first]!r} "
                    "before. Delete the wrong one." + ("" if finding else f" If both hold: {ONE_AT_A_TIME}"),
                )
                labels[first] = answers_to(finding or "")[1]
        self.labels = labels
        self.note(f"{len(rows)} row(s) of {self.where} repeat an earlier one; each image counts once.")

    def _require_files(self, rows: np.ndarray) -> None:
        if any(is_file(self.file_of(row)[1]) for row in rows[:: 1 + len(rows) // _FILES_TRIED].tolist()):
            return
        root, (name, path) = self.locator.root, self.file_of(int(rows[0]))
        require(isinstance(self.where, Path), f"{self.where} names no file that exists, such as {path.absolute()}.")
        nearby = islice((folder for folder in [*sorted(root.glob("*/")), root / ".."] if folder.is_dir()), 100)
        holders = [folder.name for folder in nearby if Locator(folder).has(name)]
        raise InputError(
            f"None of the files in {self.where} exists, such as {path}. Write each path in full or from the "
            f"manifest's own folder, or add #root={holders[0] if len(holders) == 1 else 'FOLDER'} to the path."
        )


def read_manifest(path: Path, choices: Choices) -> Manifest:
    return Manifest(read_sheet(path, choices, Locator(path.parent / (choices.root or "")).has), path.parent, choices)
