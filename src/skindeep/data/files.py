"""Image files, told apart by their content."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps

from skindeep.core.errors import InputError
from skindeep.data.formats.base import MAX_PIXELS, Unreadable, check_size, needs_extra, too_large, upright
from skindeep.data.formats.dicom import HEAD_BYTES, Scan, is_dicom, read_dicom
from skindeep.data.formats.tiff import TIFF_STARTS, numeric_page, read_tiff

__all__ = ["MAX_PIXELS", "Unreadable", "looks_like_image", "may_be_deep", "open_file", "read_image"]
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
_HEIF = tuple(b"ftyp" + brand for brand in (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"))
_PNG = b"\x89PNG\r\n\x1a\n"


def open_file(raw: bytes | Path) -> BinaryIO:
    # Given a path, Pillow maps the file into memory, which scrambles a TIFF that has an orientation.
    return io.BytesIO(raw) if isinstance(raw, bytes) else raw.open("rb")


def _identify(file: BinaryIO, head: bytes) -> Image.Image | None:
    """As `Image.open`, but without its warning on images that our own limit allows."""
    Image.init()
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            if accepts is None or ((verdict := accepts(head[:16])) and not isinstance(verdict, str)):
                file.seek(0)
                return factory(file, "")
    return None


def looks_like_image(path: Path) -> bool:
    with suppress(Exception), open_file(path) as file:
        head = file.read(HEAD_BYTES)
        is_known = is_dicom(head) or head[4:12] in _HEIF or head.startswith((_PNG, *TIFF_STARTS))
        return is_known or _identify(file, head) is not None
    return False


def may_be_deep(raw: bytes | Path | Image.Image | np.ndarray) -> bool:
    """Whether it may hold anything but bytes, by its header alone."""
    if isinstance(raw, np.ndarray):
        return raw.dtype not in (np.uint8, bool)
    if isinstance(raw, Image.Image):
        return raw.mode[0] in "IF"
    with suppress(Exception), open_file(raw) as file:
        head = file.read(HEAD_BYTES)
        if head.startswith(_PNG):
            return head[24] == 16
        if is_dicom(head) or numeric_page(file, head) is not None:
            return True
        return (image := _identify(file, head)) is not None and may_be_deep(image)
    return False


@contextmanager
def decoding(name: str) -> Iterator[None]:
    """Decoders raise many types on damaged files."""
    try:
        yield
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except (InputError, MemoryError, Unreadable):
        raise
    except Exception as error:
        raise Unreadable(getattr(error, "strerror", None) or " ".join(str(error).split())) from None


def read_image(raw: bytes | Path | Image.Image | np.ndarray, name: str) -> Image.Image | np.ndarray | Scan:
    """Upright, and from Pillow only if it has 8 bits. Arrays are (H, W, C)."""
    with decoding(name):
        if isinstance(raw, bytes | Path):
            with open_file(raw) as file:
                image = _read(file, name)
        else:
            image = raw
        if isinstance(raw, Image.Image):
            raw.load()
            image = ImageOps.exif_transpose(raw) if raw.getexif().get(ExifTags.Base.Orientation, 1) != 1 else raw
        return np.asarray(image)[..., None] if isinstance(image, Image.Image) and image.mode[0] in "IF" else image


def _read(file: BinaryIO, name: str) -> Image.Image | np.ndarray | Scan:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    if is_dicom(head):
        return read_dicom(file, name)
    if (page := numeric_page(file, head)) is not None:
        return read_tiff(page, name)
    try:
        image = _identify(file, head)
    except ValueError:  # Pillow refuses a PNG with a large color profile or text
        if not head.startswith(_PNG):
            raise
        image = _identify(_without_notes(file), head)
    if image is None:
        if head[4:12] in _HEIF:
            return _read_heif(file, name)
        raise Unreadable("empty, or not in a readable image format")
    check_size(image.width * image.height, name)
    if head.startswith(_PNG) and head[24] == 16:  # of which Pillow keeps 8 bits, if it has color or alpha
        file.seek(0)
        values = np.atleast_3d(imagecodecs.png_decode(file.read()))
        return upright(values, Image.Image.getexif(image).get(ExifTags.Base.Orientation))
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _without_notes(file: BinaryIO) -> BinaryIO:
    file.seek(0)
    kept = [file.read(len(_PNG))]
    while len(header := file.read(8)) == 8:
        body = file.read(int.from_bytes(header[:4]) + 4)
        kept += [] if header[4:] in (b"iCCP", b"zTXt", b"iTXt", b"tEXt") else [header, body]
    return io.BytesIO(b"".join(kept))


def _read_heif(file: BinaryIO, name: str) -> Image.Image:
    try:
        from pillow_heif import open_heif
    except ImportError:
        raise needs_extra("HEIC", "heic") from None
    file.seek(0)
    heif = open_heif(file)
    check_size(heif.size[0] * heif.size[1], name)
    return heif.to_pillow()  # libheif has turned it upright
