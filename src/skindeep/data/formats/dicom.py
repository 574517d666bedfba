"""DICOM, through pydicom. This module is also a decoding plugin of pydicom's, which hands JPEG to imagecodecs."""

import re
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from skindeep.data.formats.base import Unreadable, check_size, needs_extra

if TYPE_CHECKING:
    from pydicom import Dataset

HEAD_BYTES = 132
# Old files have no preamble, and start with one of the first tags, in either byte order.
_START = re.compile(rb".{128}DICM|DICM|[\2\x08]\0[\0-\x20]\0.{5}|\0\x08\0[\0-\x20][A-Z]{2}", re.DOTALL)
# The compressions that Pillow reads in part or not at all, by the end of their transfer syntax.
_CODECS = {"jpeg": (51, 57, 70), "jpegls": (80, 81), "jpeg2k": (90, 91, 201, 202, 203)}
_CODEC_OF = {f"1.2.840.10008.1.2.4.{end}": codec for codec, ends in _CODECS.items() for end in ends}


class Scan(NamedTuple):
    """A gray image in its own units, such as Hounsfield's."""

    values: np.ndarray  # (H, W, 1)
    lowest: float  # that its bits can hold
    highest: float
    rescaled: bool  # by a slope or an intercept
    windowed: Callable[[], np.ndarray | None]  # in [0, 1], by the file's own window
    inverted: bool  # low values are white


def is_dicom(head: bytes) -> bool:
    return _START.match(head) is not None


def is_available(syntax: str) -> bool:
    return syntax in _CODEC_OF


def decode_frame(content: bytes, runner: Any) -> bytes:
    codec = _CODEC_OF[runner.transfer_syntax]
    # Colors stay as they are stored, since pydicom converts them.
    colors = {"colorspace": "RGB", "outcolorspace": "RGB"} if codec == "jpeg" and runner.samples_per_pixel == 3 else {}
    values = getattr(imagecodecs, f"{codec}_decode")(content, **colors)
    runner.set_option("planar_configuration", 0)
    return values.astype(runner.pixel_dtype).tobytes()


def read_dicom(file: BinaryIO, name: str) -> Scan | np.ndarray:
    try:
        from pydicom import dcmread, pixels, uid
    except ImportError:
        raise needs_extra("DICOM", "dicom") from None

    file.seek(4 if file.read(4) == b"DICM" else 0)
    data = dcmread(file, force=True)
    if "Columns" not in data or not any(key in data for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("a DICOM file without an image")
    check_size(data.Columns * data.Rows, name)
    if (frames := int(data.get("NumberOfFrames") or 1)) > 1:
        raise Unreadable(f"a DICOM file of {frames} frames; save each frame that you want as an image of its own")
    syntax = data.file_meta.get("TransferSyntaxUID")
    syntax = syntax or (uid.ImplicitVRLittleEndian if data.original_encoding[1] else uid.ExplicitVRBigEndian)
    decoder = pixels.get_decoder(syntax)
    if is_available(syntax):
        decoder = type(decoder)(syntax)  # of our own, so that the program's pydicom stays as it was
        decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    stored = decoder.as_array(data, index=0)[0]
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return _through_palette(stored, data)
    return _from_bits(stored, data.BitsStored) if stored.ndim == 3 else _gray(stored, data)


def _from_bits(values: np.ndarray, bits: int) -> np.ndarray:
    return values.astype(np.uint8) if bits == 8 else (values / (2**bits - 1)).astype(np.float32)


def _entries(content: bytes | list[int], descriptor: list[int], data: "Dataset") -> np.ndarray:
    if not isinstance(content, bytes):
        return np.atleast_1d(content) & 0xFFFF
    count, words = (
        descriptor[0] & 0xFFFF or 1 << 16,
        np.frombuffer(content, "<u2" if data.original_encoding[1] else ">u2"),
    )
    return (words if len(words) >= count else words.astype("<u2").view(np.uint8))[:count]


def _look_up(values: np.ndarray, entries: np.ndarray, descriptor: list[int]) -> tuple[np.ndarray, int]:
    """With the result's bits. pydicom's own lookups wrap an index that has more bits than the entries."""
    stated, used = descriptor[2], int(entries.max()).bit_length()
    bits = stated if stated - used in (0, 1) else max(used, 8)  # many tables state 16 bits, and fill fewer
    return entries.take(np.rint(values).astype(np.int64) - descriptor[1], axis=0, mode="clip"), bits


def _through_table(values: np.ndarray, data: "Dataset", key: str) -> tuple[np.ndarray, int] | None:
    table = (data.get(key) or [{}])[0]
    content, descriptor = table.get("LUTData"), table.get("LUTDescriptor")
    return _look_up(values, _entries(content, descriptor, data), descriptor) if content and descriptor else None


def _through_palette(stored: np.ndarray, data: "Dataset") -> np.ndarray:
    from pydicom.pixels import apply_color_lut

    descriptor = data.RedPaletteColorLookupTableDescriptor
    tables = [data.get(f"{color}PaletteColorLookupTableData") for color in ("Red", "Green", "Blue")]
    if not all(tables):  # in segments
        return _from_bits(apply_color_lut(stored, data), descriptor[2])
    return _from_bits(*_look_up(stored, np.stack([_entries(t, descriptor, data) for t in tables], 1), descriptor))


def _gray(stored: np.ndarray, data: "Dataset") -> Scan:
    # Enhanced files keep rescale and window two levels down.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (data.get(groups) or [])[:1]:
            for key in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for settings in (group.get(key) or [])[:1]:
                    data.update(settings)
    slope, intercept = float(data.get("RescaleSlope") or 1), float(data.get("RescaleIntercept") or 0)
    bits, is_signed = 1 if stored.dtype.kind == "f" else data.BitsStored, stored.dtype.kind == "i"
    if mapped := _through_table(stored, data, "ModalityLUTSequence"):
        (stored, bits), is_signed, slope, intercept = mapped, False, 1, 0
    ends = (np.array([0, 2**bits - 1]) - is_signed * 2 ** (bits - 1)) * slope + intercept
    rescaled = (slope, intercept) != (1, 0)
    values = (stored * slope + intercept if rescaled else stored)[..., None]
    # In a MONOCHROME1 file, INVERSE repeats the same inversion.
    inverted = data.PhotometricInterpretation == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
    return Scan(values, float(ends.min()), float(ends.max()), rescaled, partial(_windowed, values, data), inverted)


def _windowed(values: np.ndarray, data: "Dataset") -> np.ndarray | None:
    from pydicom import pixels

    if mapped := _through_table(values, data, "VOILUTSequence"):
        return (mapped[0] / (2 ** mapped[1] - 1)).astype(np.float32)
    center, width = (np.ravel(data.get(key))[0] for key in ("WindowCenter", "WindowWidth"))
    if center is None or not width or width < 0:
        return None
    if (function := data.get("VOILUTFunction")) not in ("SIGMOID", "LINEAR_EXACT"):
        function = "LINEAR" if width > 1 else "LINEAR_EXACT"
    window: Any = data["WindowCenter":"RescaleIntercept"]
    # With one bit and no rescale, pydicom's result lies between 0 and 1.
    window.update({"PhotometricInterpretation": "MONOCHROME2", "BitsStored": 1, "PixelRepresentation": 0})
    window.VOILUTFunction = function
    with np.errstate(over="ignore"):
        return pixels.apply_windowing(values, window).astype(np.float32)
