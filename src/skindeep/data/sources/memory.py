"""Images and cells as Python programs hold them."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from skindeep.core.errors import InputError, require
from skindeep.core.names import name_key
from skindeep.data.levels import assumed_window, is_signed, spread
from skindeep.data.sources.arrow import encoded_image
from skindeep.data.sources.base import Item, Label, Raw, Window, channels_last
from skindeep.data.sources.table import Table

IMAGE_KEYS = ("image", "img", "pixel_values", "images", "x", "input", "inputs", "data", "jpg", "png")


def first_of(wanted: Iterable[str], keys: Iterable[object]) -> str | None:
    found = {name_key(key): key for key in reversed(list(keys)) if isinstance(key, str)}
    return next((found[key] for key in map(name_key, wanted) if key in found), None)


def is_picture(value: object) -> bool:
    if isinstance(value, torch.Tensor | np.ndarray):
        return value.ndim > 1
    return isinstance(value, Image.Image | bytes) or (isinstance(value, Mapping) and "bytes" in value)


def plain(cell: object) -> object:
    if isinstance(cell, torch.Tensor | np.ndarray | np.generic):
        return cell.tolist()
    if isinstance(cell, list | tuple | set | frozenset):
        return list(map(plain, cell))
    return str(cell) if isinstance(cell, PathLike) else cell


def as_raw(image: object, where: str) -> Raw:
    if isinstance(image, torch.Tensor | np.ndarray) and image.ndim == 4 and len(image) == 1:
        image = image[0]  # as transformers' processors return one image
    if isinstance(image, torch.Tensor | np.ndarray) and image.ndim in (2, 3):
        is_tensor = isinstance(image, torch.Tensor)
        if isinstance(image, torch.Tensor):
            image = (image.float() if image.is_floating_point() else image).numpy(force=True)
        require(
            image.dtype.kind in "bf" or image.dtype in (np.uint8, np.uint16, np.int16),
            f"{where} has pixels of type {image.dtype}. Give uint8, 16-bit integers, or floats in [0, 1].",
        )
        return channels_last(image, usually_first=is_tensor)
    if isinstance(image, Image.Image):
        return image
    if isinstance(image, bytes) or (isinstance(image, Mapping) and "bytes" in image):
        return encoded_image(image if isinstance(image, bytes) else dict(image), Path())[1]
    found = f"{type(image).__name__} {tuple(getattr(image, 'shape', ()))}"
    raise InputError(f"{where} must hold a PIL image, tensor or array; found {found}.")


class InMemory(Table):
    """Reading a row may run the user's code, so nothing is read before it is needed."""

    _searched_for_negatives = False

    def raw(self, row: int) -> Raw:
        raise NotImplementedError

    def read(self, row: int) -> Item:
        assert self.labels is not None
        return self._item_of(row, self.raw(row), self.labels[row])

    def _item_of(self, row: int, raw: Raw, label: Label) -> Item:
        return Item(f"item {row}", raw, label, self._window_for(raw))

    def _window_for(self, raw: Raw) -> Window | None:
        if not self._searched_for_negatives and not isinstance(raw, bytes | Path) and is_signed(raw):
            self._searched_for_negatives = True
            self.window = assumed_window(map(self.raw, spread(self.count).tolist()))
        return self.window
