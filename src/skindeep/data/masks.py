"""A mask's pixels, as yes and no at a model's size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.core.errors import InputError, require
from skindeep.core.preprocess import Preprocess
from skindeep.data.files import Unreadable, read_image
from skindeep.data.formats.dicom import Scan
from skindeep.data.sources.base import Item, Raw

_SURE_SHARE, _LIKELY_SHARE = 0.9, 2 / 3


def _channels(image: Image.Image) -> np.ndarray:
    if image.mode == "P":
        colors = np.asarray(image.convert("RGBA"))
        # The indices count, unless the palette shows another than 0 as transparent or black.
        zero_is_black = not any((image.getpalette() or [])[:3])
        says_otherwise = colors[..., 3].min() == 0 or not (zero_is_black or colors[..., :3].any(2).all())
        return colors if says_otherwise else np.asarray(image)
    values = np.asarray(image.convert("RGBA") if image.has_transparency_data or image.mode == "CMYK" else image)
    if image.format in ("JPEG", "MPO") and values.max() > 1:
        return (np.atleast_3d(values) > values.max() / 2).any(2)  # compression leaves ripples around the edge
    return values


def _values(mask: Raw, name: str) -> np.ndarray:
    """One number for each pixel. A gray has its level, and each other color a number of its own."""
    try:
        image = read_image(mask, f"The mask of {name}")
    except Unreadable as error:
        raise InputError(f"The mask of {name} cannot be read ({error}). Repair it, or remove the image.") from None
    image = image.values if isinstance(image, Scan) else image
    values = np.atleast_3d(_channels(image) if isinstance(image, Image.Image) else image)
    if values.shape[2] in (2, 4):
        values = values[..., :-1] if values[..., -1].all() else values[..., -1:] != 0
    values = values * np.uint8(255) if values.dtype == bool else values
    if values.shape[2] != 3 or values.dtype != np.uint8:
        return np.abs(values).max(2) if values.shape[2] > 1 else values[..., 0]
    red, green, blue = np.moveaxis(values.astype(np.int32), 2, 0)
    return red | (green ^ red) << 8 | (blue ^ red) << 16


def looks_like_mask(path: Path) -> bool:
    """Whether it is flat nearly everywhere, or else black and white but for JPEG's ripples."""
    try:
        image = read_image(path, str(path))
    except Unreadable:
        return True  # its name must decide
    values = np.asarray(image.values if isinstance(image, Scan) else image)
    return (values[1:] == values[:-1]).mean() > 0.7 or (np.abs(values - 127.5) > 110).mean() > _SURE_SHARE


def have_one_size(first: Path, second: Path) -> bool:
    """By their headers, and whichever way they are turned. If one does not tell, the names must decide."""
    with suppress(Exception), Image.open(first) as one, Image.open(second) as other:
        return sorted(one.size) == sorted(other.size)
    return True


def background_of(masks: Iterable[tuple[str, Sequence[Raw]]], where: str) -> float:
    """The value that stands for the background in a set's masks: the one that lies along their edges."""
    edges, zeros, flat = Counter[float](), [], []
    for values in (_values(parts[0], name) for name, parts in masks if parts):
        kinds, counts = np.unique(np.r_[values[0], values[-1], values[:, 0], values[:, -1]], return_counts=True)
        edges.update(dict(zip(kinds.tolist(), counts / counts.sum(), strict=True)))
        zeros.append((values == 0).mean())
        flat.append(values.min() == values.max())
    require(not all(flat), f"The masks of {where} each hold one value, so they cover the whole image or none of it.")
    value, share = edges.most_common(1)[0]
    # Zero is the usual background, so where it occurs, another value must fill nearly all of the edges.
    is_sure = share / len(flat) > (_SURE_SHARE if np.mean(zeros) > 1e-3 else _LIKELY_SHARE) and np.mean(flat) < 0.5
    require(
        value == 0 or is_sure,
        f"The masks of {where} do not show which value is the background: {value} lies along {share / len(flat):.0%} "
        "of their edges. Add #mask_background=VALUE to the data's path, such as #mask_background=0.",
    )
    return value


def fitted_mask(item: Item, size: tuple[int, int], preprocess: Preprocess) -> np.ndarray:
    """`size` is the image's, to which the mask is stretched first, so that both are cropped alike."""
    whole = np.zeros(size, np.uint8)
    for found in (_values(part, item.name) != item.mask_background for part in item.masks):
        require(
            found.shape == size or found.shape != size[::-1],
            f"{item.name} is {size[0]}x{size[1]} and its mask {size[1]}x{size[0]}. Turn the mask as the image is.",
        )
        whole |= np.asarray(Image.fromarray(found * np.uint8(255)).resize(size[::-1], Image.Resampling.NEAREST))
    return np.asarray(preprocess.fit(Image.fromarray(whole))) >= 128
