"""What every form of DATA provides."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import InputError, require, some, unknown
from skindeep.core.messages import progress
from skindeep.core.names import name_key
from skindeep.data.cells import as_texts, first_of
from skindeep.data.labels import Label, Place, answers_to, class_labels, list_answers, require_finding
from skindeep.data.sources.locate import Locator

MAX_ROWS = 20_000_000
Raw = bytes | Path | Image.Image | np.ndarray  # arrays are (H, W, C)


class Item(NamedTuple):
    name: str
    raw: Raw
    label: Label
    masks: Sequence[Raw] = ()  # the object is where any of them differs from the background
    mask_background: float = 0


class Choices(NamedTuple):
    """The options of a DATA string that say how to read a table."""

    image: str | None = None
    label: str | None = None
    root: str | None = None
    mask: str | None = None
    labelled: bool = True


class Source:
    count: int
    where: object = "The data"
    labels: Sequence[Label] | None = None  # None where they are known only once the images are read
    order: Sequence[str] | None = None  # the names, where the source numbers its classes itself
    finding: str | None = None  # what the labels answer, if they are no and yes
    warnings: Sequence[str] = ()
    columns: Sequence[str] = ()  # but for those that hold pixels
    picture_columns: Sequence[str] = ()
    blank_is_no: Collection[str] = ()  # the columns whose blank cells a filter asked for
    locator: Locator | None = None  # where the images are files
    cheap_to_read = True  # whether reading a row decodes nothing

    def read(self, row: int) -> Item:
        raise NotImplementedError

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        """Read ascending rows."""
        return map(self.read, rows.tolist())

    def labels_of(self, rows: np.ndarray) -> list[Label]:
        """This reads the images, if nothing else tells their labels."""
        if self.labels is not None:
            return [self.labels[row] for row in rows.tolist()]
        with progress("Reading labels", len(rows)) as bar:
            bar.iterable = self.stream(rows)
            return [item.label for item in bar]

    def seekable(self, rows: np.ndarray) -> "Source":
        """A source that reads these rows quickly in any order."""
        return self

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        """Plain Python values, with class numbers replaced by their names."""
        raise NotImplementedError

    def pictures(self, column: str, rows: np.ndarray) -> Iterator[tuple[str | None, Raw]]:
        """The name, if any, and the content of each cell in one of `picture_columns`."""
        raise NotImplementedError

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        """The rows in `span`, now labelled. Other rows' labels are not checked, and must not be read."""
        raise NotImplementedError

    def choose_unlabelled(self, rows: np.ndarray) -> np.ndarray:
        """As `choose`, but no label is read, and each becomes the empty text."""
        self.labels, self.order = [""] * self.count, None
        return rows

    def place(self, row: int) -> str:
        return f"Row {row} of {self.where}"

    def places(self, rows: np.ndarray) -> Place:
        return lambda position: self.place(int(rows[position]))

    def find_column(self, name: str) -> str | None:
        if name in self.columns:
            return name
        alike = [column for column in self.columns if name_key(column) == name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def matches(self, column: str, wanted: str, rows: np.ndarray) -> np.ndarray:
        """Which rows hold the value, or else one of the values in `A|B`."""
        cells = self.cells(column, rows)
        texts = as_texts(cells)
        keys = {text: name_key(text) for text in set(texts)}
        values = {name_key(wanted)} if name_key(wanted) in keys.values() else set(map(name_key, wanted.split("|")))
        pairs = zip(cells, texts, strict=True)
        return np.array([keys[text] in values or str(cell) == wanted for cell, text in pairs], bool)

    def holds(self, name: str, value: str | None) -> bool:
        column = self.find_column(name)
        return bool(column and value and self.matches(column, value, np.arange(self.count)).any())

    def note(self, warning: str) -> None:
        self.warnings = [*self.warnings, warning]

    def _item(self, row: int, name: str, raw: Raw) -> Item:
        assert self.labels is not None
        return Item(name, raw, self.labels[row])

    def _keep_labels(self, rows: np.ndarray, labels: Sequence[Label], order: Sequence[str] | None) -> None:
        everywhere = np.full(self.count, "", object)
        everywhere[rows] = np.array(labels, object)
        self.labels, self.order = everywhere.tolist(), order

    def _keep_answers(self, rows: np.ndarray, answers: Sequence[bool], finding: str) -> None:
        names, self.finding = answers_to(finding), finding
        self._keep_labels(rows, [names[answer] for answer in answers], names)


class Files(Source):
    """Files below a folder, whose labels are known."""

    def __init__(self, root: Path, names: list[str], labels: list[Label]) -> None:
        self.root, self.where, self.names, self.count = root, root, names, len(names)
        self.labels = self._classes = labels
        self.locator = Locator(root)

    def read(self, row: int) -> Item:
        return self._item(row, self.names[row], self.root / self.names[row])

    def place(self, row: int) -> str:
        return str(self.root / self.names[row])

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        rows = rows[span]
        cells = [self._classes[row] for row in rows.tolist()]
        if finding is None:
            self._keep_labels(rows, class_labels(cells, None, self.places(rows)), None)
        else:
            require_finding(self._classes, None, finding, ())
            self._keep_answers(rows, list_answers(cells, None, finding, self.places(rows)), finding)
        return rows


def check_rows(count: int, where: object) -> None:
    require(count <= MAX_ROWS, f"{where} holds more than the limit of {MAX_ROWS:,} images. Split it.")


def pick_column(role: str, chosen: str | None, candidates: Sequence[str], columns: Sequence[str], where: object) -> str:
    if chosen is not None:
        if chosen not in columns:
            raise unknown(f"column of {where}:", chosen, columns)
        return chosen
    if len(candidates) != 1:
        found = f"several {role} columns" if candidates else f"no obvious {role} column"
        options = " or ".join(f"#{role}={name}" for name in (candidates or columns)[:8])
        rename = f"Rename one of {some(map(repr, candidates or columns))} to {role!r}."
        way_out = f"Choose one by adding {options} to its path." if isinstance(where, Path) else rename
        raise InputError(f"{where} has {found}. {way_out if options else 'Add one.'}")
    return candidates[0]


def pick_images(choices: Choices, pictures: Sequence[str], columns: Sequence[str], where: object) -> str:
    """Among several columns of pictures, such as `image` and `mask`, the one whose name says so."""
    candidates = [name for name in pictures if name != choices.mask]
    named = first_of(("image", "images", "img"), candidates)
    return pick_column("image", choices.image, [named] if named else candidates, columns, where)


def channels_last(pixels: np.ndarray, usually_first: bool) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels[..., None]
    could_be_first, could_be_last = pixels.shape[0] <= 4, pixels.shape[2] <= 4
    is_first = usually_first if could_be_first == could_be_last else could_be_first
    return pixels.transpose(1, 2, 0) if is_first else pixels
