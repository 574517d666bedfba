"""What the readers of all formats share."""

import numpy as np

from skindeep.core.errors import InputError

MAX_PIXELS = 170_000_000


class Unreadable(Exception):
    """An image to skip. The message is the reason."""


def check_size(pixels: int, name: str) -> None:
    if pixels > MAX_PIXELS:
        raise too_large(name)


def too_large(name: str) -> InputError:
    return InputError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels per image. Shrink it or remove it.")


def needs_extra(kind: str, extra: str) -> Unreadable:
    return Unreadable(f"{kind}, which needs the extra {extra}: in skindeep's checkout, run pip install '.[{extra}]'")


def upright(values: np.ndarray, orientation: int | None) -> np.ndarray:
    """An array (H, W, C), turned as its EXIF orientation says."""
    values = values.transpose(1, 0, 2) if orientation in (5, 6, 7, 8) else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
