"""From a file or an array to the pixels that a viewer would show, at a model's size."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import require
from skindeep.core.preprocess import Levels, Preprocess
from skindeep.data.files import read_image
from skindeep.data.formats.dicom import Scan
from skindeep.data.levels import Reach, from_scan, from_values
from skindeep.data.masks import fitted_mask
from skindeep.data.sources.base import Item

Sign = Callable[[Image.Image, bytes | None], bytes]  # takes the picture as `shown` gives it, and its `pixel_hash`
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Decoded(NamedTuple):
    pixels: np.ndarray  # (H, W, C); uint8, or float32 in [0, 1] for deeper images
    digest: int  # of the 8-bit RGB picture before resizing, so the same in any container; 0 if it was not asked for
    reach: Reach | None
    size: tuple[int, int]  # (height, width) before resizing
    mask: np.ndarray | None  # (H, W), bool
    signature: bytes | None


class Shown(NamedTuple):
    image: Image.Image  # whole, in 8 bits, gray or RGB
    stored: Image.Image | np.ndarray  # in its own depth and units
    reach: Reach | None


def _on_white(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def pixel_hash(pixels: bytes, width: int) -> bytes:
    digest = hashlib.sha1(pixels, usedforsecurity=False)
    digest.update(width.to_bytes(4))
    return digest.digest()[:8]


def _is_eight_bit(image: Image.Image | np.ndarray) -> bool:
    return isinstance(image, Image.Image) or image.dtype == np.uint8


def picture(item: Item, levels: Levels | None = None) -> Image.Image | np.ndarray:
    """The whole image: from Pillow if it has 8 bits, or else as an array (H, W, C) in its own units.

    DICOM, and any image with `levels`, comes as it is shown.
    """
    image = read_image(item.raw, item.name)
    return _levelled(image, item.name, levels, 3)[0] if levels or isinstance(image, Scan) else image


def shape_of(image: Image.Image | np.ndarray | Scan) -> tuple[int, ...]:
    image = image.values if isinstance(image, Scan) else image
    if isinstance(image, np.ndarray):
        return image.shape[2], *image.shape[:2]
    return 1 if image.mode in ("1", "L", "LA") else 3, image.height, image.width


def _as_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _to_eight_bits(pixels: np.ndarray) -> np.ndarray:
    return np.rint(pixels * 255).astype(np.uint8)


def _levelled(
    image: Image.Image | np.ndarray | Scan, name: str, levels: Levels | None, channels: int
) -> tuple[Image.Image | np.ndarray, Reach | None]:
    """An image that Pillow can take as it is, or else floats in [0, 1]."""
    reach = None
    if isinstance(image, Scan):
        (image, reach), levels = from_scan(image, levels, name), None
    require(all(shape_of(image)), f"{name} has no pixels.")
    if _is_eight_bit(image):
        # A range past 255 describes the deep images of a set, not any 8-bit ones among them.
        narrows = levels and levels.origin != "data" and 0 <= levels.black < levels.white <= 255
        levels = levels if levels and narrows and (levels.black, levels.white) != (0, 255) else None
        if levels is None and channels in (1, 3) and shape_of(image)[0] <= 4:
            return image if isinstance(image, Image.Image) else _as_image(image), None
    if isinstance(image, Image.Image):
        image = np.asarray(image.convert("RGBA") if channels == 4 else _on_white(image))
    has_alpha = image.shape[2] in (2, 4) and image.shape[2] != channels
    pixels, own_reach = from_values(image, levels, has_alpha, name)
    return pixels, reach or own_reach


def _for_display(image: Image.Image | np.ndarray) -> Image.Image:
    if isinstance(image, np.ndarray):
        thirds = np.array_split(image, min(3, image.shape[2]), axis=2)
        image = _as_image(_to_eight_bits(np.stack([bands.mean(2) for bands in thirds], 2)))
    return image if image.mode == "L" and not image.has_transparency_data else _on_white(image)


def shown(item: Item, levels: Levels | None) -> Shown:
    """The image as `decode` sees it before resizing, for work without a model. Many bands are averaged into three."""
    stored = read_image(item.raw, item.name)
    image, reach = _levelled(stored, item.name, levels, 3)
    return Shown(_for_display(image), stored.values if isinstance(stored, Scan) else stored, reach)


def decode(
    item: Item, preprocess: Preprocess, levels: Levels | None, sign: Sign | None = None, hashed: bool = True
) -> Decoded:
    stored = read_image(item.raw, item.name)
    image, reach = _levelled(stored, item.name, levels, preprocess.channels)
    _, height, width = shape_of(image)
    require(
        not preprocess.native or (height, width) == preprocess.size,
        f"{item.name} is {height}x{width}, but the data's first image is {preprocess.size[0]}x{preprocess.size[1]}, "
        "and the model does not say which size it takes. Give --size.",
    )
    digest = signature = None
    if isinstance(image, Image.Image):
        image = _on_white(image)
        digest = pixel_hash(image.tobytes(), width) if hashed else None
        pixels = np.atleast_3d(np.asarray(preprocess.fit(image if preprocess.channels == 3 else image.convert("L"))))
    else:
        if hashed:
            digest = pixel_hash(_to_eight_bits(image).repeat(3 if image.shape[2] == 1 else 1, 2).tobytes(), width)
        pixels = _fit_floats(image, preprocess, item.name)
    if sign is not None:
        whole = image if preprocess.channels in (1, 3) else _levelled(stored, item.name, levels, 3)[0]
        signature = sign(_for_display(whole), digest if whole is image else None)
    mask = fitted_mask(item, (height, width), preprocess) if item.masks else None
    return Decoded(pixels, int.from_bytes(digest or b"") >> 1, reach, (height, width), mask, signature)


def _fit_floats(pixels: np.ndarray, preprocess: Preprocess, name: str) -> np.ndarray:
    wanted = preprocess.channels
    if (pixels.shape[2], wanted) == (3, 1):
        pixels = (pixels @ _LUMA)[..., None]
    require(pixels.shape[2] in (1, wanted), f"{name} has {pixels.shape[2]} channels, but the model takes {wanted}.")
    planes = [np.asarray(preprocess.fit(Image.fromarray(plane))) for plane in np.moveaxis(pixels, 2, 0)]
    return np.stack(planes * (wanted // len(planes)), 2).clip(0, 1)
