"""Images and labels as arrays: `.npz`, `.mat`, or a pair of `.npy` files."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skindeep.core.errors import blame_input, require, some
from skindeep.data.cells import clean_name
from skindeep.data.sources.base import Choices, Item, Raw, channels_last, pick_images
from skindeep.data.sources.sheets import Sheet
from skindeep.data.sources.table import TableSource

MAX_BYTES = 16 << 30
_NAME_KEYS = ("classes", "class_names", "label_names")


def _labels_beside(path: Path) -> Path:
    """The array's own labels, or else those that several arrays share, as in CIFAR-10-C."""
    own = [path.name.replace("images", "labels"), f"{path.stem}_labels.npy"]
    own += [re.sub(r"(?<![a-z])x(?![a-z])", y, path.name, flags=re.IGNORECASE) for y in "yY"]
    found = [path.with_name(name) for name in (*own, "labels.npy") if name != path.name]
    found = [labels for labels in found if labels.is_file()]
    require(found, f"{path} needs its labels beside it: labels.npy, or NAME_labels.npy for NAME_images.npy.")
    return found[0]


def _load(path: Path, labelled: bool) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        return {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    if path.suffix.lower() == ".npy":
        labels = {"labels": np.load(_labels_beside(path))} if labelled else {}
        return {"images": np.load(path, mmap_mode="r"), **labels}
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require(size <= MAX_BYTES, f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB. Use .npy or Parquet.")
    with np.load(path) as arrays:
        return dict(arrays)


def _as_text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


def _columns(arrays: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
    """The arrays with a value, or a vector of flags, for each image."""
    vectors = {key: values.ravel() for key, values in arrays.items() if values.squeeze().ndim <= 1}
    matrices = {key: values for key, values in arrays.items() if values.ndim == 2 and values.shape[1] > 1}
    fitting = [(key, values) for key, values in (*matrices.items(), *vectors.items()) if len(values) == count]
    return {key: _as_text(values) for key, values in fitting}


class Arrays(TableSource):
    def __init__(self, path: Path, choices: Choices) -> None:
        with blame_input(f"Cannot read {path} as arrays of numbers"):
            arrays = _load(path, choices.labelled)
        names = next((arrays[key] for key in _NAME_KEYS if key in arrays), None)
        classes = [] if names is None else [clean_name(str(np.ravel(n)[0])) for n in _as_text(names).ravel()]
        arrays = {key: values for key, values in arrays.items() if key not in _NAME_KEYS}
        self.picture_columns = [key for key in arrays if arrays[key].ndim in (3, 4)]
        self.image_column = pick_images(choices, self.picture_columns, list(arrays), path)
        images = arrays[self.image_column]
        require(
            images.ndim in (3, 4) and images.dtype.kind in "biuf",
            f"{path}: images must be numbers in 3 or 4 dimensions, found {images.dtype} of shape {images.shape}.",
        )
        others = {key: values for key, values in arrays.items() if key != self.image_column}
        from_matlab = path.suffix.lower() == ".mat"
        deciding = {choices.label: others[choices.label]} if choices.label in others else others
        axes = [axis for axis in ((-1, 0) if from_matlab else (0, -1)) if _columns(deciding, images.shape[axis])]
        axes = axes if axes or choices.labelled else [-1 if from_matlab else 0]
        shapes = some(values.shape for values in deciding.values()) or "of no other array"
        require(axes, f"{path}: expected one label per image, found the shapes {shapes} and {images.shape}.")
        # One file may hold the training and the test images. Those of another number are not this table's.
        count = images.shape[axes[0]]
        self.picture_columns = [
            k for k in self.picture_columns if arrays[k].shape[axes[0]] == count or k == choices.mask
        ]
        self._pictures = {key: np.moveaxis(arrays[key], axes[0], 0) for key in self.picture_columns}
        self._columns = columns = _columns(others, count)
        digits, is_svhn = columns.get("y"), from_matlab and "X" in arrays and images.shape[:3] == (32, 32, 3)
        if is_svhn and digits is not None and digits.max() == 10 and digits.min() > 0:
            columns["y"] = digits % 10  # SVHN calls zero 10
        self.hold(Sheet(path, self.image_column, dict(columns), count))
        self.asked_label = choices.label
        if classes and len(named := [column] if (column := self._named_label()) else self._label_candidates()) == 1:
            self.sheet.class_names[named[0]] = classes

    def _named_label(self) -> str | None:
        vectors = [key for key, values in self._columns.items() if values.ndim == 1]
        only = vectors or self.columns
        return super()._named_label() or self.find_column("y") or (only[0] if len(only) == 1 else None)

    def _label_candidates(self) -> list[str]:
        return [key for key in self.columns if re.search("label|class|target|category|^y_|_y$", key.lower())]

    def pictures(self, column: str, rows: np.ndarray) -> Iterator[tuple[str | None, Raw]]:
        stack = self._pictures[column]
        require(len(stack) == self.count, f"{column!r} in {self.where} has {len(stack)} rows, not {self.count}.")
        return ((None, channels_last(stack[row], usually_first=False)) for row in rows.tolist())

    def read(self, row: int) -> Item:
        return self._item(row, f"row {row}", channels_last(self._pictures[self.image_column][row], usually_first=False))
