"""TIFF of more than 8 bits. Pillow reads few of its layouts, so here it only parses the tags and decompresses."""

import io
from itertools import accumulate
from typing import BinaryIO

import numpy as np
from PIL import Image, TiffTags
from PIL import TiffImagePlugin as tiff

from skindeep.data.formats.base import Unreadable, check_size

Tags = tiff.ImageFileDirectory_v2
_UNCOMPRESSED, _JPEG = 1, (6, 7)
_ORIENTATION = 274
_ZERO_IS_WHITE, _GRAY, _RGB = 0, 1, 2
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2


def deep_tiff_tags(file: BinaryIO, head: bytes) -> Tags | None:
    if head[:4] not in tiff.PREFIXES:
        return None
    tags = Tags(head[: 16 if head[2] == 43 else 8])
    file.seek(tags.next)
    tags.load(file)
    bits, colors = set(tags.get(tiff.BITSPERSAMPLE, (1,))), tags.get(tiff.PHOTOMETRIC_INTERPRETATION, _GRAY)
    if max(bits) > 8 and colors == _ZERO_IS_WHITE:
        raise Unreadable("a deep TIFF in which zero is white; save it with zero as black")
    is_plain = colors in (_GRAY, _RGB) and tags.get(tiff.COMPRESSION) not in _JPEG
    return tags if is_plain and bits in ({16}, {32}, {64}) else None


def sample_type(tags: Tags) -> np.dtype:
    kind = {2: "i", 3: "f"}.get(tags.get(tiff.SAMPLEFORMAT, (1,))[0], "u")
    return np.dtype(f"{'<' if tags.prefix == b'II' else '>'}{kind}{tags[tiff.BITSPERSAMPLE][0] // 8}")


def _decompressed(blocks: list[bytes], compression: int, block_rows: int, rows: int, row_bytes: int) -> np.ndarray:
    """The blocks, one below the other, as rows of bytes."""
    if compression == _UNCOMPRESSED:
        content = b"".join(block[: block_rows * row_bytes] for block in blocks)
        return np.frombuffer(content, np.uint8, rows * row_bytes).reshape(rows, row_bytes)
    # Wrapped as a gray image whose pixels are those bytes. Pillow counts the offsets from the end of the tags.
    tags, lengths = Tags(), list(map(len, blocks))
    tags.update({tiff.IMAGEWIDTH: row_bytes, tiff.IMAGELENGTH: rows, tiff.ROWSPERSTRIP: block_rows})
    tags.update({tiff.BITSPERSAMPLE: 8, tiff.PHOTOMETRIC_INTERPRETATION: _GRAY, tiff.COMPRESSION: compression})
    header = b"II*\0\x08\0\0\0"
    for tag, numbers in ((tiff.STRIPOFFSETS, accumulate(lengths[:-1], initial=0)), (tiff.STRIPBYTECOUNTS, lengths)):
        tags.tagtype[tag] = TiffTags.LONG
        tags[tag] = tuple(numbers)
    image = tiff.TiffImageFile(io.BytesIO(b"".join([header, tags.tobytes(len(header)), *blocks])))
    allocate(image)
    return np.asarray(image)


def allocate(image: tiff.TiffImageFile) -> None:
    """Left to do this itself, Pillow applies a limit of its own, which only a global setting can lift."""
    image.im = Image.new(image.mode, (image.tag_v2[tiff.IMAGEWIDTH], image.tag_v2[tiff.IMAGELENGTH]), None).im


def _samples(block: np.ndarray, dtype: np.dtype, bands: int, predictor: int) -> np.ndarray:
    rows = len(block)
    if predictor == 3:  # differences of bytes, sorted by their significance
        planes = block.reshape(rows, -1, bands).cumsum(1, np.uint8).reshape(rows, dtype.itemsize, -1)
        return np.ascontiguousarray(planes.transpose(0, 2, 1)).view(dtype.newbyteorder(">")).reshape(rows, -1, bands)
    if predictor == 2:  # differences of samples, as integers
        sums = block.view(dtype.str.replace(dtype.kind, "u")).reshape(rows, -1, bands).cumsum(1, f"u{dtype.itemsize}")
        return sums.view(dtype.newbyteorder("="))
    return block.view(dtype).reshape(rows, -1, bands)


def read_deep_tiff(file: BinaryIO, tags: Tags, name: str) -> np.ndarray:
    width, height, bands = tags[tiff.IMAGEWIDTH], tags[tiff.IMAGELENGTH], tags.get(tiff.SAMPLESPERPIXEL, 1)
    check_size(width, height * -(-bands // 4), name)
    dtype, compression = sample_type(tags), tags.get(tiff.COMPRESSION, _UNCOMPRESSED)
    together = 1 if tags.get(tiff.PLANAR_CONFIGURATION) == 2 else bands
    if tiled := tiff.TILEOFFSETS in tags:
        rows, columns = tags[tiff.TILELENGTH], tags[tiff.TILEWIDTH]
        offsets, lengths = tags[tiff.TILEOFFSETS], tags[tiff.TILEBYTECOUNTS]
        check_size(columns, rows * -(-bands // 4), name)
    else:
        rows, columns = min(height, tags.get(tiff.ROWSPERSTRIP, height)), width
        offsets, lengths = tags[tiff.STRIPOFFSETS], tags[tiff.STRIPBYTECOUNTS]
    down, across = -(-height // rows), -(-width // columns)
    if min(len(offsets), len(lengths)) < bands // together * down * across:
        raise Unreadable("a TIFF that lacks some of its strips or planes")

    def block(number: int) -> bytes:
        file.seek(offsets[number])
        return file.read(min(lengths[number], 2 * rows * row_bytes + 1024))  # lengths may be damaged

    predictor = 1 if compression == _UNCOMPRESSED else tags.get(tiff.PREDICTOR, 1)
    row_bytes, count = columns * together * dtype.itemsize, down * across
    values = np.empty((height, width, bands), dtype.newbyteorder("="))
    for plane in range(bands // together):
        blocks = [block(plane * count + number) for number in range(count)]
        stacked = _decompressed(blocks, compression, rows, count * rows if tiled else height, row_bytes)
        samples = _samples(stacked, dtype, together, predictor)
        if tiled:
            samples = samples.reshape(down, across, rows, columns, -1).swapaxes(1, 2).reshape(down * rows, -1, together)
        values[..., plane * together : (plane + 1) * together] = samples[:height, :width]
    return _upright(_color_and_alpha(values, tags), tags.get(_ORIENTATION, 1))


def _color_and_alpha(values: np.ndarray, tags: Tags) -> np.ndarray:
    colors = 3 if tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == _RGB else 1
    extra = tags.get(tiff.EXTRASAMPLES, (_ALPHA,) if values.shape[2] == colors + 1 else (0,))[0]
    if values.shape[2] > colors and extra == _PREMULTIPLIED_ALPHA:
        opacity = values[..., colors, None] / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)
        values[..., :colors] = values[..., :colors] / np.maximum(opacity, 1e-9)
    if extra in (_PREMULTIPLIED_ALPHA, _ALPHA):
        return values[..., : colors + 1]
    if colors == 1 and values.shape[2] in (2, 4):
        raise Unreadable("a TIFF of several bands that says neither that they are colors nor that one is alpha")
    return values[..., :3] if colors == 3 else values


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.transpose(1, 0, 2) if orientation in (5, 6, 7, 8) else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
