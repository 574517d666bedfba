"""From a file or an array to the pixels that a viewer would show, at a model's size."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import require
from skindeep.core.preprocess import Preprocess
from skindeep.data.files import read_file
from skindeep.data.sources.base import Item

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_ROUNDING_SLACK = 1e-3


class Decoded(NamedTuple):
    pixels: np.ndarray  # (H, W, C); uint8, or float32 in [0, 1] for deeper images
    digest: int  # of the 8-bit RGB picture before resizing, so it is the same in any container and for any model
    peak: float | None  # the highest value of a deep integer image, as a share of white


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _scaled(values: np.ndarray, white: float | None, name: str) -> np.ndarray:
    """Floats in [0, 1], by one rule for the whole data set."""
    white = white or (1 if values.dtype.kind not in "iu" else 65535 if values.itemsize > 1 else 255)
    low, high = float(values.min()), float(values.max())
    require(np.isfinite([low, high]).all(), f"{name} has NaN or infinite pixels. Fill them in, or remove the image.")
    require(
        low >= -_ROUNDING_SLACK * white and high <= (1 + _ROUNDING_SLACK) * white,
        f"{name} has values from {low:g} to {high:g}, but black is 0 and white is {white:g}. "
        + (
            "Add #max=WHITE to the data's path to set the value of white, or scale a Dataset to [0, 1]."
            if low >= 0
            else "Give pixels that start at 0, before any normalization, and pass mean and std apart; #max= sets white."
        ),
    )
    return (values.astype(np.float32) / np.float32(white)).clip(0, 1)


def _digest(pixels: bytes, width: int) -> int:
    digest = hashlib.sha1(pixels, usedforsecurity=False)
    digest.update(width.to_bytes(4))
    return int.from_bytes(digest.digest()[:8]) >> 1


def picture(item: Item) -> Image.Image | np.ndarray:
    """The whole image: from Pillow if it has 8 bits, or else as an array (H, W, C) in its own units."""
    image = read_file(item.raw, item.name) if isinstance(item.raw, bytes | Path) else item.raw
    if isinstance(image, Image.Image) and image.mode[0] in "IF":
        return np.asarray(image)[..., None]
    return image


def shape_of(image: Image.Image | np.ndarray) -> tuple[int, ...]:
    if isinstance(image, np.ndarray):
        return image.shape[2], *image.shape[:2]
    return 1 if image.mode in ("1", "L", "LA") else 3, image.height, image.width


def decode(item: Item, preprocess: Preprocess, white: float | None) -> Decoded:
    image = picture(item)
    _, height, width = shape_of(image)
    require(
        not preprocess.native or (height, width) == preprocess.size,
        f"{item.name} is {height}x{width} and other images are {preprocess.size[0]}x{preprocess.size[1]}, "
        "and the model does not say which size it takes. Give --size.",
    )
    eight_bit = isinstance(image, Image.Image) or image.dtype == np.uint8
    # A `#max=` above 255 describes the deep images of a set, not any 8-bit ones among them.
    white = None if eight_bit and white and white >= 255 else white
    if eight_bit and white is None and preprocess.channels in (1, 3):
        if isinstance(image, np.ndarray) and image.shape[2] <= 4:
            image = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        if isinstance(image, Image.Image):
            image = _on_white(image)
            fitted = preprocess.fit(image if preprocess.channels == 3 else image.convert("L"))
            return Decoded(np.atleast_3d(np.asarray(fitted)), _digest(image.tobytes(), width), None)
    if isinstance(image, Image.Image):
        image = np.asarray(image.convert("RGBA") if preprocess.channels == 4 else _on_white(image))
    return _decode_deep(image, item.name, preprocess, white)


def _decode_deep(values: np.ndarray, name: str, preprocess: Preprocess, white: float | None) -> Decoded:
    pixels, wanted = _scaled(values, white, name), preprocess.channels
    peak = float(pixels.max()) if white is None and values.dtype.kind in "iu" and values.itemsize > 1 else None
    if pixels.shape[2] in (2, 4) and pixels.shape[2] != wanted:
        pixels = pixels[..., :-1] * pixels[..., -1:] + 1 - pixels[..., -1:]
    shown = np.rint(pixels * 255).astype(np.uint8)
    digest = _digest((shown.repeat(3, 2) if shown.shape[2] == 1 else shown).tobytes(), pixels.shape[1])
    if (pixels.shape[2], wanted) == (3, 1):
        pixels = (pixels @ _LUMA)[..., None]
    require(pixels.shape[2] in (1, wanted), f"{name} has {pixels.shape[2]} channels, but the model takes {wanted}.")
    planes = [np.asarray(preprocess.fit(Image.fromarray(plane))) for plane in np.moveaxis(pixels, 2, 0)]
    return Decoded(np.stack(planes * (wanted // len(planes)), 2).clip(0, 1), digest, peak)
