"""DICOM, through pydicom."""

from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from skindeep.data.formats.base import Unreadable, check_size, needs_extra

if TYPE_CHECKING:
    from pydicom import Dataset

HEAD_BYTES = 132
_FAR = 1e30


class Scan(NamedTuple):
    """A gray image in its own units, such as Hounsfield's."""

    values: np.ndarray  # (H, W, 1)
    lowest: float  # that its bits can hold
    highest: float
    windowed: np.ndarray | None  # in [0, 1], by the file's own window
    inverted: bool  # MONOCHROME1: low values are white


def is_dicom(head: bytes) -> bool:
    # Old files have no preamble, and start with one of the first tags.
    return head[128:132] == b"DICM" or (head[:4] in (b"\x08\0\0\0", b"\x08\0\x05\0", b"\x08\0\x08\0") and len(head) > 8)


def read_dicom(file: BinaryIO, name: str) -> Scan | np.ndarray:
    try:
        from pydicom import dcmread, pixels, uid
    except ImportError:
        raise needs_extra("DICOM", "dicom") from None

    file.seek(0)
    data = dcmread(file, force=True)
    if not any(key in data for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("a DICOM file without an image")
    check_size(data.Columns, data.Rows, name)
    if (frames := int(data.get("NumberOfFrames") or 1)) > 1:
        raise Unreadable(f"a DICOM file of {frames} frames; save each frame that you want as an image of its own")
    if "TransferSyntaxUID" not in data.file_meta:
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    decoder = pixels.get_decoder(data.file_meta.TransferSyntaxUID)
    if not decoder.is_available:
        missing = "; or ".join(decoder.missing_dependencies)
        raise Unreadable(f"DICOM compressed as {decoder.UID.name}, for which a decoder must be installed: {missing}")

    stored = pixels.pixel_array(data)
    if data.PhotometricInterpretation == "PALETTE COLOR":
        return _from_bits(pixels.apply_color_lut(stored, data), data.RedPaletteColorLookupTableDescriptor[2])
    return _from_bits(stored, data.BitsStored) if stored.ndim == 3 else _gray(stored, data)


def _from_bits(values: np.ndarray, bits: int) -> np.ndarray:
    return values if values.dtype == np.uint8 else values / np.float32(2**bits - 1)


def _gray(stored: np.ndarray, data: "Dataset") -> Scan:
    from pydicom.pixels import apply_modality_lut

    # Enhanced files keep rescale and window two levels down.
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (data.get(groups) or [])[:1]:
            for key in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for settings in (group.get(key) or [])[:1]:
                    data.update(settings)
    for key in ("RescaleSlope", "RescaleIntercept"):
        if key in data and data.get(key) is None:
            delattr(data, key)
    values = apply_modality_lut(stored, data)
    if stored.dtype.kind == "f":
        data.BitsStored, data.PixelRepresentation = 1, 0  # floats count from 0 to 1
    if data.get("ModalityLUTSequence"):
        ends = np.array([0, 2 ** data.ModalityLUTSequence[0].LUTDescriptor[2] - 1])
    else:
        ends = np.array([0, 2**data.BitsStored - 1]) - data.PixelRepresentation * 2 ** (data.BitsStored - 1)
        ends = apply_modality_lut(ends, data)
    windowed, inverted = _windowed(values, data), data.PhotometricInterpretation == "MONOCHROME1"
    return Scan(values[..., None], float(ends.min()), float(ends.max()), windowed, inverted)


def _windowed(values: np.ndarray, data: "Dataset") -> np.ndarray | None:
    from pydicom.pixels import apply_voi, apply_windowing

    if data.get("VOILUTSequence") and data.VOILUTSequence[0].get("LUTData") is not None:
        shown = apply_voi(np.rint(values).astype(np.int64), data)
        black, white = 0, 2 ** data.VOILUTSequence[0].LUTDescriptor[2] - 1
    elif data.get("WindowCenter") is not None and data.get("WindowWidth"):
        with np.errstate(over="ignore"):
            shown, (black, white) = apply_windowing(values, data), apply_windowing(np.array([-_FAR, _FAR]), data)
    else:
        return None
    return ((shown[..., None] - black) / (white - black)).astype(np.float32).clip(0, 1)
