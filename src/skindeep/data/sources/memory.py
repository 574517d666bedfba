"""Images and cells as Python programs hold them."""

from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from skindeep.core.errors import InputError, require
from skindeep.data.levels import ROUNDING_SLACK
from skindeep.data.sampling import spread
from skindeep.data.sources.arrow import encoded_image
from skindeep.data.sources.base import Item, Label, Raw, channels_last
from skindeep.data.sources.table import TableSource

IMAGE_KEYS = ("image", "img", "pixel_values", "images", "x", "input", "inputs", "data", "jpg", "png")
_OVERSHOOT = 0.25  # bicubic resizing and mild noise leave [0, 1] by less than normalization does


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


def _beyond_range(raw: Raw) -> float:
    """How far floats lie outside [0, 1]."""
    return max(-raw.min(), raw.max() - 1) if isinstance(raw, np.ndarray) and raw.dtype.kind == "f" else -1


class InMemory(TableSource):
    """Reading a row may run the user's code, so nothing is read before it is needed."""

    normalization: tuple[np.ndarray, np.ndarray] | None = None  # the model's mean and std, if the user gave them

    def raw(self, row: int) -> Raw:
        raise NotImplementedError

    def read(self, row: int) -> Item:
        assert self.labels is not None
        return self._item_of(row, self.raw(row), self.labels[row])

    @cached_property
    def _is_normalized(self) -> bool:
        """Settled for the set, since a normalized image may happen to lie in [0, 1]."""
        return any(_beyond_range(self.raw(row)) > _OVERSHOOT for row in spread(self.count).tolist())

    def _item_of(self, row: int, raw: Raw, label: Label) -> Item:
        if self.normalization and isinstance(raw, np.ndarray) and raw.dtype.kind == "f" and self._is_normalized:
            mean, std = self.normalization
            fits = {len(mean), len(std)} <= {1, raw.shape[2]} and _beyond_range(raw * std + mean) <= ROUNDING_SLACK
            require(
                fits,
                f"{self.place(row)} has values from {raw.min():g} to {raw.max():g}, which mean= and std= do not turn "
                "back into [0, 1]. Give those of the Dataset's Normalize, or take that out of its transform.",
            )
            raw = raw * std + mean
        return Item(f"item {row}", raw, label)
