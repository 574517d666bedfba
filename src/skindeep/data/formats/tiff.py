"""The TIFFs that Pillow misreads or refuses, through tifffile: deep, signed, of many bands, or very large."""

import math
from typing import BinaryIO

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from skindeep.data.formats.base import Unreadable, check_size, upright

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def numeric_page(file: BinaryIO, head: bytes) -> TiffPage | None:
    """The first page, if it is for `read_tiff`."""
    if head[:4] not in TIFF_STARTS:
        return None
    file.seek(0)
    page = TiffFile(file).pages.first
    is_deep = page.dtype not in (np.uint8, bool)
    if is_deep and page.photometric == PHOTOMETRIC.MINISWHITE and "PhotometricInterpretation" in page.tags:
        raise Unreadable("a deep TIFF in which zero is white; save it with zero as black")
    is_large = page.imagewidth * page.imagelength > (Image.MAX_IMAGE_PIXELS or math.inf) and page.bitspersample == 8
    is_plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) or (is_deep and not page.photometric)
    return page if is_plain and (is_deep or is_large or page.samplesperpixel > 4) else None


def read_tiff(page: TiffPage, name: str) -> np.ndarray:
    for samples in (page.size, math.prod(page.chunks)):  # of the image, and of a tile
        check_size(samples // min(4, page.samplesperpixel), name)
    if len(page.dataoffsets) < math.prod(page.chunked):  # tifffile would fill them with black
        raise Unreadable("a TIFF that lacks some of its strips or planes")
    values = np.concatenate(page.asarray(squeeze=False, maxworkers=1)[:, 0], axis=2)

    colors, bands = 3 if page.photometric == PHOTOMETRIC.RGB else 1, values.shape[2]
    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA if bands == colors + 1 else None
    if extra == EXTRASAMPLE.ASSOCALPHA and bands > colors:
        opacity = values[..., colors, None] / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)
        values[..., :colors] = values[..., :colors] / np.maximum(opacity, 1e-9)
    if not extra and colors == 1 and bands in (2, 4):
        raise Unreadable("a TIFF of several bands that says neither that they are colors nor that one is alpha")
    kept = colors + 1 if extra else 3 if colors == 3 else bands
    return upright(values[..., :kept], page.tags.valueof("Orientation"))
