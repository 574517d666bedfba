"""PNG, of which Pillow keeps only 8 bits if it has color or alpha, and which it refuses for a large profile."""

import io
from typing import BinaryIO

import numpy as np
from PIL import ImageOps, PngImagePlugin

from skindeep.data.formats.base import check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"


def is_deep_png(head: bytes) -> bool:
    return head.startswith(SIGNATURE) and head[24:25] == b"\x10"


def without_notes(file: BinaryIO) -> BinaryIO:
    """The file without its color profile and texts, which change no pixel."""
    file.seek(0)
    kept = io.BytesIO()
    kept.write(file.read(len(SIGNATURE)))
    while len(header := file.read(8)) == 8:
        body = file.read(int.from_bytes(header[:4]) + 4)
        if header[4:] not in (b"iCCP", b"zTXt", b"iTXt", b"tEXt"):
            kept.write(header + body)
    return kept


def _open(file: BinaryIO) -> PngImagePlugin.PngImageFile:
    file.seek(0)
    return PngImagePlugin.PngImageFile(file)


def _unpacked(file: BinaryIO, raw_mode: str) -> np.ndarray:
    image = _open(file)
    image.tile = [tile._replace(args=raw_mode) for tile in image.tile]
    ImageOps.exif_transpose(image, in_place=True)
    return np.atleast_3d(np.asarray(image))


def read_deep_png(file: BinaryIO, name: str) -> np.ndarray:
    image = _open(file)
    check_size(*image.size, name)
    raw_mode = str(image.tile[0].args)
    if raw_mode == "I;16B":
        values = _unpacked(file, raw_mode)
    elif raw_mode == "LA;16B":
        values = _unpacked(file, "RGBA").view(">u2").astype(np.uint16)
    else:
        # Told the opposite byte order, Pillow keeps the low byte.
        values = _unpacked(file, raw_mode).astype(np.uint16) << 8 | _unpacked(file, raw_mode[:-1] + "L")
    if (key := image.info.get("transparency")) is None:
        return values
    return np.dstack([values, (values != key).any(2) * np.uint16(65535)])
