"""Image files, read with Pillow, with care for the deep ones that it would silently misread."""

import io
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from skindeep.core.errors import InputError

MAX_PIXELS = 170_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF")

# Our own limit refuses such images; Pillow's advance warning would only be noise.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Unreadable(Exception):
    """An image to skip. The message is the reason."""


@contextmanager
def _open(raw: bytes | Path) -> Iterator[ImageFile.ImageFile]:
    Image.init()
    # Given a path, Pillow maps the file into memory, which scrambles a TIFF that has an orientation.
    with (
        io.BytesIO(raw) if isinstance(raw, bytes) else raw.open("rb") as file,
        Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image,
    ):
        yield image


def looks_like_image(path: Path) -> bool:
    try:
        with _open(path):
            return True
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False


def _too_large(name: str) -> InputError:
    return InputError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels per image. Shrink it or remove it.")


def read_file(raw: bytes | Path, name: str) -> Image.Image | np.ndarray:
    try:
        with _open(raw) as image:
            if image.width * image.height > MAX_PIXELS:
                raise _too_large(name)
            return _load(image, raw)
    except Image.DecompressionBombError:
        raise _too_large(name) from None
    except Image.UnidentifiedImageError:
        raise Unreadable("empty, or not in a readable image format") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's decoders raise many types on damaged files
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


def _load(image: ImageFile.ImageFile, raw: bytes | Path) -> Image.Image | np.ndarray:
    mode = _raw_mode(image)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        tags = image.tag_v2
        bits = max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (1,)))
        if bits > 8 and len(image.getbands()) > 1 and tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2:
            raise Unreadable("a 16-bit TIFF with separate color planes; save it interleaved, or as PNG")
        if bits > 8 and tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0:
            raise Unreadable("a deep TIFF in which zero is white; save it with zero as black")
        if image.use_load_libtiff and mode in ("I;16BS", "I;32BS", "F;32BF"):
            _set_raw_mode(image, mode.replace("B", "N"))  # libtiff has already swapped the bytes
    ImageOps.exif_transpose(image, in_place=True)
    if re.fullmatch("RGB[AX]?;16[BLN]", mode):
        return np.asarray(image).astype(np.uint16) << 8 | _low_bytes(raw, mode)
    return image


def _raw_mode(image: ImageFile.ImageFile) -> str:
    arguments = image.tile[0].args if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _set_raw_mode(image: ImageFile.ImageFile, mode: str) -> None:
    image.tile = [t._replace(args=(mode, *t.args[1:]) if isinstance(t.args, tuple) else mode) for t in image.tile]


def _low_bytes(raw: bytes | Path, mode: str) -> np.ndarray:
    """Pillow keeps only the high byte of 16-bit color. Told the opposite byte order, it keeps the low one."""
    order = sys.byteorder[0].upper() if mode[-1] == "N" else mode[-1]
    with _open(raw) as image:
        _set_raw_mode(image, mode[:-1] + ("L" if order == "B" else "B"))
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)
