"""What every form of DATA provides."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import InputError, require, unknown

MAX_ROWS = 20_000_000
Label = str | int  # a class name, or an index where the source has no names
Raw = bytes | Path | Image.Image | np.ndarray  # arrays are (H, W, C)


class Item(NamedTuple):
    name: str
    raw: Raw
    label: Label


class Source:
    count: int
    labels: Sequence[Label] | None = None  # None where they are known only once the images are read
    order: Sequence[str] | None = None  # the names, where the source numbers its classes itself
    white: float | None = None  # the value of white, where the source knows better than the bit depth
    warnings: Sequence[str] = ()

    def read(self, row: int) -> Item:
        raise NotImplementedError

    def stream(self, rows: np.ndarray) -> Iterator[Item]:
        """Read ascending rows."""
        return map(self.read, rows.tolist())

    def seekable(self, rows: np.ndarray) -> "Source":
        """A source that reads these rows quickly in any order."""
        return self

    def column(self, name: str) -> Sequence[object]:
        raise unknown("data option", name, ["rows", "max", "label", "image"])


class Files(Source):
    def __init__(self, root: Path, names: list[str], labels: list[Label]) -> None:
        self.root, self.names, self.labels, self.count = root, names, labels, len(names)

    def read(self, row: int) -> Item:
        assert self.labels is not None
        return Item(self.names[row], self.root / self.names[row], self.labels[row])


def check_rows(count: int, where: object) -> None:
    require(count <= MAX_ROWS, f"{where} holds more than the limit of {MAX_ROWS:,} images. Split it.")


def clean_name(text: str) -> str:
    """A class name, without the stray spaces, decomposed accents or `.0` that tools add."""
    # Not `.000`, which is a thousand in many countries.
    return re.sub(r"^(-?\d+)\.00?$", r"\1", unicodedata.normalize("NFC", text).strip())


def to_label(value: object, order: Sequence[str] | None, where: object) -> Label:
    if isinstance(value, str) and value.strip():
        return clean_name(value)
    if not isinstance(value, int | float) or not float(value).is_integer():
        raise InputError(f"{where} has the label {str(value)[:60]!r}. Each image needs one class name or whole number.")
    index = int(value)
    require(index >= 0, f"{where} has the label {index}, which marks unlabelled images. Use a labelled split.")
    if order is None:
        return index
    require(index < len(order), f"{where} has the label {index}, but names only {len(order)} classes.")
    return order[index]


def to_labels(values: list[object], order: Sequence[str] | None, where: object) -> list[Label]:
    require(
        not values or not isinstance(values[0], list | dict), f"{where} has several labels per image; one is needed."
    )
    distinct = {value: to_label(value, order, where) for value in set(values)}
    return [distinct[value] for value in values]


def pick_column(role: str, chosen: str | None, candidates: list[str], columns: list[str], where: object) -> str:
    if chosen is not None:
        if chosen not in columns:
            raise unknown(f"column of {where}:", chosen, columns)
        return chosen
    if len(candidates) != 1:
        found = f"several {role} columns" if candidates else f"no obvious {role} column"
        options = " or ".join(f"#{role}={name}" for name in (candidates or columns)[:8])
        raise InputError(f"{where} has {found}. Choose one by adding {options} to its path.")
    return candidates[0]


def channels_last(pixels: np.ndarray, usually_first: bool) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels[..., None]
    could_be_first, could_be_last = pixels.shape[0] <= 4, pixels.shape[2] <= 4
    is_first = usually_first if could_be_first == could_be_last else could_be_first
    return pixels.transpose(1, 2, 0) if is_first else pixels
