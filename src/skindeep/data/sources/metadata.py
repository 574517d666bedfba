"""A folder with `metadata.csv` or `metadata.jsonl`, whose labels win over the names of its subfolders."""

import os
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa

from skindeep.core.errors import require, some
from skindeep.data.cells import as_texts
from skindeep.data.sources.base import Choices
from skindeep.data.sources.locate import ABSOLUTE, Locator, is_file, tidy_path
from skindeep.data.sources.manifest import Manifest, locator_for, typed_paths
from skindeep.data.sources.sheets import NoImagesListedError, Sheet, joined, read_sheet
from skindeep.data.sources.splits import is_split, refuse_split_folders
from skindeep.data.sources.table import one_hot_groups

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_SUBFOLDER = "/"  # a hidden column, with each image's class folder


class Described(Manifest):
    """Rows are the folder's images in their usual order, and last the listed files that are not among them."""

    def __init__(self, folder: Path, root: Path, sheets: dict[str, Sheet], names: list[str], choices: Choices) -> None:
        """`sheets` are by their own folder below `root`, which is `folder` or the one above it."""
        self.hold(joined(list(sheets.values())))
        self.asked_label, self._folder, self._by_subfolder = choices.label, folder, False
        self.locator = locator_for(root, None if self.holds("root", choices.root) else choices.root or "")
        places = {unicodedata.normalize("NFC", name): place for place, name in enumerate(names)}

        def name_of(typed: str) -> str:
            if not typed or (typed in places and self.locator.root == folder):
                return typed
            path = self.locator.root / (self.locator.find(typed) or typed)
            return unicodedata.normalize("NFC", tidy_path(os.path.relpath(path, folder)))

        typed = ((prefix, name) for prefix, sheet in sheets.items() for name in typed_paths(sheet))
        listed = [name_of(name if not name or ABSOLUTE.match(name) else prefix + name) for prefix, name in typed]
        # A file above the folder describes other splits too.
        found = [(places.get(n, len(names)), r) for r, n in enumerate(listed) if root == folder or n[:3] != "../"]
        if not any(place < len(names) or is_file(folder / listed[row]) for place, row in found):
            message = f"{self.where} lists none of the images in {folder}."
            has_labels = root == folder and self._has_labels(np.arange(len(listed)), None)
            require(not has_labels, f"{message} Correct its paths, or remove it.")
            raise NoImagesListedError(message)
        found = sorted([*found, *((place, -1) for place in set(places.values()) - {place for place, _ in found})])
        self._names = [names[place] if place < len(names) else listed[row] for place, row in found]
        self._files = pa.array([name.encode(errors="backslashreplace") for name in self._names], pa.large_string())
        self._is_there, self._is_listed = np.array([(place < len(names), row >= 0) for place, row in found]).T
        self.hold(joined(list(sheets.values()), [row for _, row in found]))
        pairs = zip(self._names, self._is_there, strict=True)
        self.sheet.columns[_SUBFOLDER] = [name[: name.find("/") + 1][:-1] if there else "" for name, there in pairs]
        self._mask_column = choices.mask and self.find_column(choices.mask)

    def file_of(self, row: int) -> tuple[str, Path]:
        return self._names[row], self._folder / self._names[row]

    def _named_label(self) -> str | None:
        return _SUBFOLDER if self._by_subfolder else super()._named_label()

    def _has_labels(self, rows: np.ndarray, finding: str | None) -> bool:
        if super()._named_label() or len(self._label_candidates()) or (finding and self.find_column(finding)):
            return True
        return bool(len(rows) and one_hot_groups(self._flag_columns(rows)))

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        if self._mask_column:
            masks = set(map(tidy_path, as_texts(self.cells(self._mask_column, np.arange(self.count)))))
            rows = rows[[self._is_listed[row] or self._names[row] not in masks for row in rows.tolist()]]
        subfolders = np.array(self.cells(_SUBFOLDER, rows), object)
        if len(distinct := sorted(set(subfolders) - {""})) > 1:
            refuse_split_folders(self._folder, distinct)
        self._by_subfolder = bool(distinct) and not self._has_labels(rows[self._is_listed[rows]], finding)
        kept = subfolders != "" if self._by_subfolder else self._is_listed[rows]
        if self._by_subfolder:
            self.note(f"{self.where} has no label column, so the subfolders are the classes; #label= names one.")
        if left_out := [self._names[row] for row in rows[~kept & self._is_there[rows]].tolist()]:
            why = "lie outside any class folder" if self._by_subfolder else f"are not in {self.where}"
            self.note(f"{len(left_out)} image(s) {why} and are left out: {some(left_out)}.")
        return super().choose(rows[kept], span, finding)

    def _guess_label(self, candidates: list[str]) -> str:
        column = super()._guess_label(candidates)
        if any("/" in name for name in self._names):
            self.note(
                f"The labels are the column {column!r} of {self.where}, not the subfolders; #label= names another."
            )
        return column


def read_described(folder: Path, tables: list[str], names: list[str], choices: Choices) -> Described | None:
    """`tables` and `names` are the metadata files and the images, at any depth."""
    tables, root = [table for table in tables if "/" not in table] or tables, folder
    if not tables and is_split(folder.absolute().name):  # one file may describe all the splits
        root = folder.absolute().parent
        tables = [table for table in METADATA_FILES if (root / table).is_file()]
    sheets: dict[str, Sheet] = {}
    for table in tables:
        prefix = table[: table.rfind("/") + 1]
        require(prefix not in sheets, f"{root / prefix} has two metadata files. Remove one, or pass it as a manifest.")
        sheets[prefix] = read_sheet(root / table, choices, Locator(root / prefix).has)
        require(len(sheets[prefix]), f"{root / table} lists no images. Fill it in, or remove it.")
    return Described(folder, root, sheets, names, choices) if sheets else None
