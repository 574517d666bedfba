"""A mask's pixels, as yes and no at a model's size."""

from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.core.errors import InputError, require
from skindeep.core.preprocess import Preprocess
from skindeep.data.files import Unreadable, read_file
from skindeep.data.formats.dicom import Scan
from skindeep.data.sources.base import Raw


def _values(image: Image.Image) -> np.ndarray:
    if image.mode == "P":
        colors = np.asarray(image.convert("RGBA"))
        # Index 0 is the background, unless the palette shows another as transparent or black.
        zero_is_black = not any((image.getpalette() or [])[:3])
        says_otherwise = colors[..., 3].min() == 0 or not (zero_is_black or colors[..., :3].any(2).all())
        return colors if says_otherwise else np.asarray(image)
    values = np.asarray(image.convert("RGBA") if image.has_transparency_data or image.mode == "CMYK" else image)
    if image.format in ("JPEG", "MPO") and values.max() > 1:
        return values > values.max() / 2  # compression leaves ripples around the edge
    return values


def _object_in(mask: Raw, name: str) -> np.ndarray:
    try:
        image = read_file(mask, f"The mask of {name}") if isinstance(mask, bytes | Path) else mask
    except Unreadable as error:
        raise InputError(f"The mask of {name} cannot be read ({error}). Repair it, or remove the image.") from None
    image = image.values if isinstance(image, Scan) else image
    values = np.atleast_3d(_values(image) if isinstance(image, Image.Image) else image)
    if values.shape[2] in (2, 4):
        if not values[..., -1].all():
            return values[..., -1] != 0
        values = values[..., :-1]
    return (values != 0).any(2)


def fitted_mask(mask: Raw, size: tuple[int, int], preprocess: Preprocess, name: str) -> np.ndarray:
    """`size` is the image's, to which the mask is stretched first, so that both are cropped alike."""
    found = _object_in(mask, name)
    require(
        found.shape == size or found.shape != size[::-1],
        f"{name} is {size[0]}x{size[1]} and its mask {size[1]}x{size[0]}. Turn the mask as the image is shown.",
    )
    image = Image.fromarray(found * np.uint8(255)).resize(size[::-1], Image.Resampling.NEAREST)
    return np.asarray(preprocess.fit(image)) >= 128
