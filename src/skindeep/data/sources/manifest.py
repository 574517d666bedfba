"""A CSV file with the columns `path` and `label`."""

import csv
import io
import os
import unicodedata
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.specs import read_text
from skindeep.data.sources.base import Files, check_rows, clean_name

MAX_BYTES = 2 << 30
_HEADER_WITHIN = 50


def _heading(cell: str) -> str:
    return cell.strip().casefold()


def _find_header(text: str, wanted: set[str]) -> tuple[str, int, list[str]] | None:
    lines = list(islice(io.StringIO(text[: 1 << 20], newline=""), _HEADER_WITHIN))
    for number, line in enumerate(lines):
        for delimiter in ",;\t|":
            header = [
                _heading(cell) for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            if wanted <= set(header):
                return delimiter, number + 1, header
    return None


def _locate(root: Path, typed: str) -> str:
    """The spelling under which the file exists: systems differ in slashes and in how they store accents."""
    name = typed.replace("\\", "/").removeprefix("./")
    if name.isascii():
        return name
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((spelling for spelling in spellings if (root / spelling).exists()), name)


class Manifest(Files):
    def __init__(self, path: Path, image: str | None, label: str | None) -> None:
        text = read_text(path, MAX_BYTES)
        image, label = _heading(image or "path"), _heading(label or "label")
        with blame_input(f"Cannot read {path} as CSV"):
            found = _find_header(text, {image, label})
            if found is None:
                raise InputError(
                    f"{path} has no header row with the columns {image!r} and {label!r}. "
                    "Add one, or name your columns by adding #image=NAME#label=NAME to the path."
                )
            delimiter, skipped, self._header = found
            for name in (image, label):
                require(self._header.count(name) == 1, f"{path} has two columns called {name!r}. Rename one.")
            lines = islice(io.StringIO(text, newline=""), skipped, None)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            rows = [(skipped + reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        check_rows(len(rows), path)

        labels: dict[str, str] = {}
        self._rows: list[list[str]] = []
        width, repeats = len(self._header), 0
        columns = self._header.index(image), self._header.index(label)
        for line, cells in rows:
            where = f"Line {line} of {path}"
            require(
                not any(cells[width:]), f"{where} has more cells than the header. Quote cells that hold {delimiter!r}."
            )
            cells = cells + [""] * (width - len(cells))
            file, name = cells[columns[0]], clean_name(cells[columns[1]])
            if not any(cells) or (_heading(file), _heading(name)) == (image, label):
                continue
            require(file and name, f"{where} has no {label if file else image}. Fill it in, or delete the line.")
            require(name != "-1", f"{where} has the label -1, which marks an unlabelled image. Label it, or delete it.")
            require("\n" not in file + name, f"{where} ends a cell that spans lines. Look for a stray quote above it.")
            file = _locate(path.parent, file)
            if file in labels:
                require(labels[file] == name, f"{where} labels {file} {name!r}, but it was {labels[file]!r} before.")
                repeats += 1
            else:
                labels[file] = name
                self._rows.append(cells)
        super().__init__(path.parent, list(labels), list(labels.values()))
        if labels and not any(os.path.lexists(self.root / file) for file in labels):
            raise InputError(
                f"None of the files in {path} exists, such as {self.root / self.names[0]}. "
                "Write each path in full, or from the manifest's own folder."
            )
        if repeats:
            self.warnings = [f"{repeats} row(s) of {path} repeat an earlier one; each image counts once."]

    def column(self, name: str) -> Sequence[object]:
        if _heading(name) not in self._header:
            raise unknown("data option or column", name, ["rows", "max", *self._header])
        index = self._header.index(_heading(name))
        return [cells[index] for cells in self._rows]
