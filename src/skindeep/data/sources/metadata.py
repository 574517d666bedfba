"""A folder with `metadata.csv` or `metadata.jsonl`, whose labels win over the names of its subfolders."""

import unicodedata
from pathlib import Path

import numpy as np

from skindeep.core.errors import InputError, require, some
from skindeep.data.cells import as_texts
from skindeep.data.sources.base import Choices
from skindeep.data.sources.locate import Locator, tidy_path
from skindeep.data.sources.manifest import Manifest
from skindeep.data.sources.sheets import NoFileColumnError, Sheet, read_sheet
from skindeep.data.sources.splits import is_split, refuse_split_folders
from skindeep.data.sources.table import one_hot_groups

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SUBFOLDER = "/"  # stands for a column that holds each image's class folder


class UnfitMetadataError(InputError):
    """The file does not list the folder's images."""


class Described(Manifest):
    """Rows are the folder's images in their usual order, and last the listed files that are not among them."""

    def __init__(self, root: Path, sheets: dict[str, Sheet], names: list[str], choices: Choices, within: str) -> None:
        super().__init__(sheets, root, choices)
        self._by_subfolder = False
        self._within, self.locator = within, Locator(self.locator.root, searches=True)
        below = self.locator.root.relative_to(root).as_posix() if self.locator.root.is_relative_to(root) else ".."
        prefix = "" if below == "." else f"{below}/"
        places = {unicodedata.normalize("NFC", within + name): place for place, name in enumerate(names)}

        def place_of(typed: str) -> int:
            if prefix + typed not in places:
                typed = unicodedata.normalize("NFC", self.locator.find(typed) or typed) if typed else ""
            return places.get(prefix + typed, len(names))

        listed = np.array([place_of(typed) for typed in self._files.to_pylist()], int)
        if (listed == len(names)).all() and not any(
            self.locator.find(self.typed_name(row)) for row in range(len(listed))[:100]
        ):
            raise UnfitMetadataError(f"{self.where} lists none of the images in {root / within}.")
        unlisted = np.setdiff1d(np.arange(len(names)), listed)
        self.extend(Sheet(root, "", {"": [within + names[place] for place in unlisted.tolist()]}))
        self._places, self._names = np.concatenate([listed, unlisted]), names
        order = np.argsort(self._places, kind="stable")
        self.reorder(order)
        self._places, self._is_listed = self._places[order], order < len(listed)
        self._mask_column = choices.mask and self.find_column(choices.mask)

    def read_name(self, row: int) -> str:
        place = int(self._places[row])
        return self._names[place] if place < len(self._names) else super().read_name(row)

    def path_of(self, row: int, name: str) -> Path:
        return self.folder / self._within / name if self._places[row] < len(self._names) else super().path_of(row, name)

    def _is_within(self, row: int) -> bool:
        return self._places[row] < len(self._names) or self.typed_name(row).startswith(self._within)

    def _subfolders(self, rows: np.ndarray) -> list[str]:
        names = [self._names[place] if place < len(self._names) else "" for place in self._places[rows].tolist()]
        return [name.partition("/")[0] if "/" in name else "" for name in names]

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return list(self._subfolders(rows)) if column == _SUBFOLDER else super().cells(column, rows)

    def _named_label(self) -> str | None:
        return _SUBFOLDER if self._by_subfolder else super()._named_label()

    def _has_labels(self, rows: np.ndarray, finding: str | None) -> bool:
        if super()._named_label() or len(self._label_candidates()) or (finding and self.find_column(finding)):
            return True
        return bool(len(rows) and one_hot_groups(self._flag_columns(rows)))

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        if self._within:
            rows = rows[[self._is_within(row) for row in rows.tolist()]]
        if self._mask_column:
            masks = set(map(tidy_path, as_texts(self.cells(self._mask_column, np.flatnonzero(self._is_listed)))))
            rows = rows[[self._is_listed[row] or self.read_name(row) not in masks for row in rows.tolist()]]
        subfolders = np.array(self._subfolders(rows), object)
        if len(distinct := sorted(set(subfolders) - {""})) > 1:
            refuse_split_folders(self.folder / self._within, distinct)
        self._by_subfolder = any(subfolders) and not self._has_labels(rows[self._is_listed[rows]], finding)
        kept = subfolders != "" if self._by_subfolder else self._is_listed[rows]
        notes = []
        if self._by_subfolder:
            notes.append(f"{self.where} has no label column, so the subfolders are the classes; #label= names one.")
        if left_out := [self.read_name(row) for row in rows[~kept].tolist() if self._places[row] < len(self._names)]:
            why = "lie outside any class folder" if self._by_subfolder else f"are not in {self.where}"
            notes.append(f"{len(left_out)} image(s) {why} and are left out: {some(left_out)}.")
        self.warnings = [*self.warnings, *notes]
        return super().choose(rows[kept], span, finding)

    def _guess_label(self, candidates: list[str]) -> str:
        column = super()._guess_label(candidates)
        if any("/" in name for name in self._names):
            note = f"The labels are the column {column!r} of {self.where}, not the subfolders; #label= names another."
            self.warnings = [*self.warnings, note]
        return column


def read_described(root: Path, tables: list[str], names: list[str], choices: Choices) -> Described | None:
    """`tables` and `names` are the metadata files and the images, at any depth."""
    tables, within = [table for table in tables if "/" not in table] or tables, ""
    if not tables and is_split(root.absolute().name):  # one file may describe all the splits
        root, within = root.absolute().parent, f"{root.absolute().name}/"
        tables = [table for table in METADATA_FILES if (root / table).is_file()]
    if not tables:
        return None
    sheets: dict[str, Sheet] = {}
    for table in tables:
        prefix = table[: table.rfind("/") + 1]
        require(prefix not in sheets, f"{root / prefix} has two metadata files. Remove one, or pass it as a manifest.")
        try:
            sheets[prefix] = read_sheet(root / table, choices.image, choices.label, Locator(root / prefix).has)
        except NoFileColumnError as error:
            raise UnfitMetadataError(str(error)) from None
    return Described(root, sheets, names, choices, within)
