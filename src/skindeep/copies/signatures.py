"""A picture's signature, which resizing and compression barely change, and mirroring and quarter turns not at all.

Runs store a part of it, so a change here needs a new version of their file (`seen.py`).
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from PIL import Image

from skindeep.data.decode import pixel_hash

_SIDE, _HIGHEST, _DETAIL_BITS = 64, 12, 512

_COSINES = (np.cos(np.pi * np.outer(np.arange(_HIGHEST + 1), np.arange(_SIDE) + 0.5) / _SIDE) / _SIDE).astype("f4")
_ROW, _COLUMN = np.indices((_HIGHEST + 1, _HIGHEST + 1))
_RADII = np.hypot(_ROW, _COLUMN).astype(np.float32)
_ORDER = np.argsort((_ROW**2 + _COLUMN**2).ravel(), kind="stable")[1 : (_RADII <= _HIGHEST).sum()]
_MIRRORING_FLIPS, _UPPER = (_ROW | _COLUMN) % 2 == 1, _ROW < _COLUMN
FREQUENCIES = _RADII.ravel()[_ORDER]

_EIGHTH = np.triu_indices(_SIDE // 2 - 1)
# Not from a numpy generator, whose stream may change between releases.
_RANDOM_SIGNS = np.sign(np.frombuffer(hashlib.shake_128(b"skindeep").digest(len(_EIGHTH[0])), np.int8) + 0.5)


def record(waves: int, detail_bytes: int) -> np.dtype:
    return np.dtype(
        [
            ("digest", "<u8"),
            ("color", "u1", 3),
            ("contrast", "u1"),
            ("waves", "i1", waves),
            ("detail", "u1", detail_bytes),
        ]
    )


_SIGNATURE = record(len(_ORDER), _DETAIL_BITS // 8)


def signature(picture: Image.Image, digest: bytes | None = None) -> bytes:
    """About 200 bytes, from the whole picture in gray or RGB, before any resizing for a model."""
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    digest = digest or pixel_hash(picture.tobytes(), picture.width)
    # Quick steps in 8 bits go only so far that a sensor's noise outweighs their rounding.
    across, down = (max(1, side // (3 * _SIDE)) for side in picture.size)
    box = 0, 0, picture.width / across, picture.height / down
    picture = picture.reduce((across, down))
    gray = np.asarray(picture.convert("F").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, box))
    color = picture.reduce(picture.size).tobytes()
    return digest + color + _waves(gray) + _detail(gray)


def _waves(gray: np.ndarray) -> bytes:
    """The contrast, then the strength of each cosine wave, from coarse to fine.

    Mirroring flips the sign of the odd waves, and a turn also swaps rows with columns. So both facts are dropped,
    and with them where anything lies in the picture.
    """
    waves = _COSINES @ gray @ _COSINES.T
    waves = np.where(_MIRRORING_FLIPS, np.abs(waves), waves)
    waves = np.where(_UPPER, np.maximum(waves, waves.T), np.minimum(waves, waves.T))
    waves = waves.ravel()[_ORDER] * np.sqrt(FREQUENCIES)
    contrast = float(np.sqrt(waves @ waves))
    if contrast < 0.05:
        return bytes(1 + len(waves))  # a flat picture has only rounding errors
    roots = np.copysign(np.sqrt(np.abs(waves) / contrast), waves)  # finer steps for the weak waves
    return bytes([min(round(contrast), 255)]) + np.rint(127 * roots).astype(np.int8).tobytes()


def _detail(gray: np.ndarray) -> bytes:
    """Random bits of the fine detail, in which faint noise weighs as much as a strong edge."""
    across = gray[:-2] + gray[2:] - 2 * gray[1:-1]
    detail = across[:, :-2] + across[:, 2:] - 2 * across[:, 1:-1]
    detail /= np.abs(detail) + 0.5
    half = _SIDE // 2 - 1
    detail = detail[:half] + detail[: half - 1 : -1]
    detail = detail[:, :half] + detail[:, : half - 1 : -1]
    folded = (detail + detail.T)[_EIGHTH]  # the sum over all eight orientations
    mixed = np.fft.rfft(folded / (np.abs(folded) + 0.5) * _RANDOM_SIGNS, _DETAIL_BITS)[:-1]
    return np.packbits(mixed.view(np.float64) > 1e-3).tobytes()


def as_records(signatures: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(signatures), _SIGNATURE)


def directions(records: np.ndarray, count: int | None = None) -> np.ndarray:
    """The first waves, as vectors of length 1."""
    roots = records["waves"][..., :count].astype(np.float32)
    waves = roots * np.abs(roots)
    return waves / np.maximum(np.linalg.norm(waves, axis=-1, keepdims=True), 1)
