"""Images and labels as arrays: `.npz`, `.mat`, or a pair of `.npy` files."""

import zipfile
from pathlib import Path

import numpy as np

from skindeep.core.errors import blame_input, require
from skindeep.data.sources.base import (
    Item,
    Label,
    Source,
    channels_last,
    check_rows,
    clean_name,
    pick_column,
    to_labels,
)

MAX_BYTES = 16 << 30
_NAME_KEYS = ("classes", "class_names", "label_names")


def _load(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".mat":
        from scipy.io import loadmat

        return {key: value for key, value in loadmat(path).items() if not key.startswith("__")}
    if path.suffix.lower() == ".npy":
        labels = path.with_name(path.name.replace("images", "labels"))
        require(
            labels != path and labels.is_file(), f"Pass NAME_images.npy with NAME_labels.npy beside it, not {path}."
        )
        return {"images": np.load(path, mmap_mode="r"), "labels": np.load(labels)}
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require(size <= MAX_BYTES, f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB. Use .npy or Parquet.")
    with np.load(path) as arrays:
        return dict(arrays)


def _as_text(values: np.ndarray) -> np.ndarray:
    return np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values


class Arrays(Source):
    def __init__(self, path: Path, image: str | None, label: str | None) -> None:
        with blame_input(f"Cannot read {path} as arrays of numbers"):
            arrays = _load(path)
        keys = [key for key in arrays if key not in _NAME_KEYS]
        images = arrays[pick_column("image", image, [k for k in keys if arrays[k].ndim in (3, 4)], keys, path)]
        require(
            images.ndim in (3, 4) and images.dtype.kind in "biuf",
            f"{path}: images must be numbers in 3 or 4 dimensions, found {images.dtype} of shape {images.shape}.",
        )
        counts = (images.shape[0], images.shape[-1])
        vectors = [k for k in keys if arrays[k].squeeze().ndim <= 1 and arrays[k].size in counts]
        values = arrays[pick_column("label", label, vectors, keys, path)].squeeze()
        require(
            values.ndim <= 1 and values.size in counts,
            f"{path}: expected one label per image, found the shapes {values.shape} and {images.shape}.",
        )
        self.count, values = values.size, _as_text(values).ravel()
        check_rows(self.count, path)

        from_matlab = path.suffix.lower() == ".mat"
        if images.shape[-1] == self.count and (from_matlab or images.shape[0] != self.count):
            images = np.moveaxis(images, -1, 0)
        if from_matlab and images.shape[1:] == (32, 32, 3) and {"X", "y"} <= set(keys) and values.max() == 10:
            values = values % 10 if values.min() > 0 else values  # SVHN calls zero 10
        if images.dtype.kind in "iu" and images.itemsize > 2 and images.max() <= 255:
            self.white = 255
        names = next((arrays[key] for key in _NAME_KEYS if key in arrays), None)
        self.order = None if names is None else [clean_name(str(np.ravel(n)[0])) for n in _as_text(names).ravel()]
        self.labels: list[Label] = to_labels(values.tolist(), self.order, path)
        self._images = images

    def read(self, row: int) -> Item:
        return Item(f"row {row}", channels_last(self._images[row], usually_first=False), self.labels[row])
