"""Image files, told apart by their content."""

import io
import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from skindeep.core.errors import InputError
from skindeep.data.formats import png
from skindeep.data.formats.base import MAX_PIXELS, Unreadable, check_size, needs_extra, too_large
from skindeep.data.formats.dicom import HEAD_BYTES, Scan, is_dicom, read_dicom
from skindeep.data.formats.tiff import allocate, deep_tiff_tags, read_deep_tiff, sample_type

__all__ = ["MAX_PIXELS", "Unreadable", "holds_signed_values", "looks_like_image", "open_file", "read_file"]
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")


def open_file(raw: bytes | Path) -> BinaryIO:
    # Given a path, Pillow maps the file into memory, which scrambles a TIFF that has an orientation.
    return io.BytesIO(raw) if isinstance(raw, bytes) else raw.open("rb")


def _identify(file: BinaryIO, head: bytes) -> ImageFile.ImageFile | None:
    """As `Image.open`, but without its warning on images that our own limit allows."""
    Image.init()
    for factory, accepts in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
        try:
            if accepts is None or ((verdict := accepts(head[:16])) and not isinstance(verdict, str)):
                file.seek(0)
                return factory(file, "")
        except (SyntaxError, IndexError, TypeError, struct.error):
            continue
    return None


def _is_heif(head: bytes) -> bool:
    return head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS


def looks_like_image(path: Path) -> bool:
    try:
        with open_file(path) as file:
            head = file.read(HEAD_BYTES)
            if head[128:] == b"DICM" or _is_heif(head) or head.startswith(png.SIGNATURE):
                return True
            return deep_tiff_tags(file, head) is not None or _identify(file, head) is not None
    except (Image.DecompressionBombError, Unreadable):
        return True
    except Exception:
        return False


def holds_signed_values(raw: bytes | Path) -> bool:
    """From the header alone."""
    try:
        with open_file(raw) as file:
            tags = deep_tiff_tags(file, file.read(HEAD_BYTES))
            return tags is not None and sample_type(tags).kind == "i"
    except Exception:
        return False  # the reader skips it, and says so


def read_file(raw: bytes | Path, name: str) -> Image.Image | np.ndarray | Scan:
    try:
        with open_file(raw) as file:
            head = file.read(HEAD_BYTES)
            try:
                return _read(file, head, name)
            except ValueError as error:
                if isinstance(error, InputError) or not head.startswith(png.SIGNATURE):
                    raise
                return _read(png.without_notes(file), head, name)
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except (InputError, MemoryError, Unreadable):
        raise
    except Exception as error:  # decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or " ".join(str(error).split())) from None


def _read(file: BinaryIO, head: bytes, name: str) -> Image.Image | np.ndarray | Scan:
    if is_dicom(head):
        return read_dicom(file, name)
    if png.is_deep_png(head):
        return png.read_deep_png(file, name)
    if (tags := deep_tiff_tags(file, head)) is not None:
        return read_deep_tiff(file, tags, name)
    image = _identify(file, head)
    if image is None:
        if _is_heif(head):
            return _read_heif(file, name)
        raise Unreadable("empty, or not in a readable image format")
    check_size(*image.size, name)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        allocate(image)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def _read_heif(file: BinaryIO, name: str) -> Image.Image:
    try:
        from pillow_heif import open_heif
    except ImportError:
        raise needs_extra("HEIC", "heic") from None
    file.seek(0)
    heif = open_heif(file)
    check_size(heif.size[0], heif.size[1], name)
    return heif.to_pillow()  # libheif has turned it upright
