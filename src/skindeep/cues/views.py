"""What a scan keeps of an image: the facts of its file, a thumbnail, and a few pixels at full size."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, JpegImagePlugin

from skindeep.data.decode import Shown
from skindeep.data.files import open_file
from skindeep.data.formats.dicom import HEAD_BYTES, is_dicom
from skindeep.data.sources.base import Item

SIDE = 64
_CHUNK = 256
_CHANNELS = {"1": "gray", "L": "gray", "LA": "gray with alpha", "P": "a palette", "PA": "a palette"}
_BANDS = {1: "gray", 2: "gray with alpha", 3: "RGB", 4: "RGBA"}
_DEEP_FORMATS = {b"\x89PNG": "PNG", b"II": "TIFF", b"MM": "TIFF", b"P": "PPM"}
_SUBSAMPLING = {0: "4:4:4", 1: "4:2:2", 2: "4:2:0"}


class FileFacts(NamedTuple):
    width: int
    height: int
    channels: str
    depth: str
    format: str = ""  # empty for an image that came decoded
    quality: int = 101  # of a JPEG; any other format counts as above them all
    compression: str = ""


class View(NamedTuple):
    facts: FileFacts
    thumbnail: np.ndarray  # (SIDE, SIDE, 3), uint8
    detail: np.ndarray  # (SIDE, SIDE), uint8: the middle in gray, not shrunk


@dataclass(frozen=True, eq=False)
class ImageViews:
    """Of many images. It holds no labels, so a cue cannot see them."""

    thumbnails: np.ndarray  # (images, SIDE, SIDE, 3), uint8
    details: np.ndarray  # (images, SIDE, SIDE), uint8: the middle in gray, not shrunk
    facts: list[FileFacts]
    columns: dict[str, np.ndarray] = field(default_factory=dict)  # those of --group
    # Only where the teacher has seen them:
    objects: np.ndarray | None = None  # (images, SIDE, SIDE), true on the object
    marks: tuple[np.ndarray, np.ndarray] | None = None  # as from `Sight.locate`; a likeness of 0 if the set has none

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, rows: np.ndarray) -> "ImageViews":
        objects = None if self.objects is None else self.objects[rows]
        marks = self.marks and (self.marks[0][rows], self.marks[1][rows])
        facts, columns = [self.facts[row] for row in rows], {name: one[rows] for name, one in self.columns.items()}
        return ImageViews(self.thumbnails[rows], self.details[rows], facts, columns, objects, marks)


def in_chunks(images: np.ndarray) -> Iterator[np.ndarray]:
    """So that work in floats stays small."""
    return (images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK))


def view_of(item: Item, shown: Shown) -> View:
    image = shown.image
    width, height = min(SIDE, image.width), min(SIDE, image.height)
    # On JPEG's grid, so that its blocks look alike in images of any size.
    left, top = (image.width - width) // 16 * 8, (image.height - height) // 16 * 8
    detail = image.crop((left, top, left + width, top + height)).convert("L")
    detail = detail.resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return View(_facts(shown.stored, item), thumbnail_of(image), np.asarray(detail))


def thumbnail_of(image: Image.Image) -> np.ndarray:
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=1.5)
    return np.asarray(small if small.mode == "RGB" else small.convert("RGB"))


def _facts(image: Image.Image | np.ndarray, item: Item) -> FileFacts:
    if isinstance(image, np.ndarray):
        height, width, bands = image.shape
        depth = "floating-point" if image.dtype.kind == "f" else f"{8 * image.itemsize}-bit"
        return FileFacts(width, height, _BANDS.get(bands, f"{bands} bands"), depth, _deep_format(item))
    depth = "1-bit" if image.mode == "1" else "8-bit"
    facts = FileFacts(*image.size, _CHANNELS.get(image.mode, image.mode), depth, image.format or "")
    if isinstance(image, JpegImagePlugin.JpegImageFile) and image.quantization:
        subsampling = _SUBSAMPLING.get(JpegImagePlugin.get_sampling(image))
        return facts._replace(
            format="JPEG",
            quality=_quality(sum(image.quantization[min(image.quantization)])),
            compression=f"{subsampling} chroma subsampling" if subsampling else "",
        )
    scheme = image.info.get("compression")
    return facts._replace(compression=f"{scheme} compression") if image.format == "TIFF" else facts


def _deep_format(item: Item) -> str:
    """An array has forgotten its file, so the header is read again."""
    if not isinstance(item.raw, bytes | Path):
        return ""
    with open_file(item.raw) as file:
        head = file.read(HEAD_BYTES)
    if is_dicom(head):
        return "DICOM"
    return next((name for start, name in _DEEP_FORMATS.items() if head.startswith(start)), "another deep format")


@cache
def _quality(table_sum: int) -> int:
    """The setting at which libjpeg's table for brightness comes nearest."""
    return int(np.abs(_table_sums() - table_sum).argmin()) + 1


@cache
def _table_sums() -> np.ndarray:
    sums = []
    for quality in range(1, 101):
        Image.new("L", (1, 1)).save(file := BytesIO(), "JPEG", quality=quality)
        sums.append(sum(JpegImagePlugin.JpegImageFile(BytesIO(file.getvalue())).quantization[0]))
    return np.array(sums)
