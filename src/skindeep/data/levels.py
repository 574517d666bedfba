"""Which values of a deep image are black and white: one rule for a whole set, never one for each image."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import require
from skindeep.data.files import Unreadable, decoding, holds_signed_values, read_image
from skindeep.data.formats.dicom import Scan
from skindeep.data.sources.base import Raw, Window

ROUNDING_SLACK = 1e-3
# If the values span less of the range than this, the camera probably had two bits fewer, or more.
_DOUBTFUL_SHARE = 1 / 4
_HIDDEN_SHARE = 0.99


class Reach(NamedTuple):
    """The values met, within a range that nobody chose."""

    low: float
    high: float
    black: float
    white: float
    rescaled: bool = False  # the range comes from a DICOM file's own slope and intercept

    def widened(self, other: "Reach | None") -> "Reach":
        if other is None:
            return self
        low, high, rescaled = min(self.low, other.low), max(self.high, other.high), self.rescaled or other.rescaled
        gap = abs(self.black - other.black) + abs(self.white - other.white)
        require(
            not rescaled or gap <= ROUNDING_SLACK * (self.white - self.black),
            "These DICOM files have no window, and differ in their rescale slope or intercept, so they share no scale. "
            f"Add #min=BLACK#max=WHITE to the data's path. Their values so far go from {low:g} to {high:g}.",
        )
        return Reach(low, high, min(self.black, other.black), max(self.white, other.white), rescaled)

    def warning(self, name: str) -> str | None:
        low = self.low if self.black else 0
        if self.high - low >= _DOUBTFUL_SHARE * (self.white - self.black):
            return None
        top = 2 ** max(round(self.high).bit_length(), 1) - 1
        options = f"#min={low:g}#max={max(self.high, low + 1):g}" if self.black or self.rescaled else f"#max={top}"
        return (
            f"The images of {name} hold only the values {self.low:g} to {self.high:g} of {self.black:g} to "
            f"{self.white:g}, so they have little contrast. Add {options} (or your own values) to the data's path, the "
            "same for every set; in Python, scale them to [0, 1]."
        )


def spread(count: int) -> np.ndarray:
    """Up to 200 positions, whose images settle a rule for a whole set."""
    return np.arange(0, count, 1 + count // 200)


def is_signed(raw: Raw) -> bool:
    if isinstance(raw, np.ndarray):
        return raw.dtype.kind == "i" and raw.itemsize <= 4
    return raw.mode == "I" if isinstance(raw, Image.Image) else holds_signed_values(raw)


def assumed_window(images: Iterable[Raw]) -> Window | None:
    """Signed integers count from zero like any others, unless the set has negative ones."""
    for raw in filter(is_signed, images):
        with suppress(Unreadable):
            if (values := np.asarray(read_image(raw, "An image"))).min() < 0:
                return Window(-128, 127, True) if values.itemsize == 1 else Window(-32768, 32767, True)
    return None


def _between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    pixels = values.astype(np.float32)
    pixels -= np.float32(black)
    pixels /= np.float32(white - black)
    return pixels.clip(0, 1, out=pixels)


def _require_visible(pixels: np.ndarray, values: np.ndarray) -> None:
    for shade, hidden in (("black", pixels < 0.5 / 255), ("white", pixels > 254.5 / 255)):
        if hidden.mean() > _HIDDEN_SHARE and values[hidden].min() < values[hidden].max():
            raise Unreadable(f"DICOM whose own window turns it all {shade}; set yours with #min= and #max=")


def from_scan(scan: Scan, window: Window | None, white: float | None) -> tuple[np.ndarray, Reach | None]:
    """The user's range, or else the file's window, or else all that its bits can hold."""
    reach, window = None, window if window and not window.assumed else Window(0, white) if white else None
    with decoding(""):
        pixels = _between(scan.values, window.black, window.white) if window else scan.windowed()
    if pixels is None:
        reach = Reach(float(scan.values.min()), float(scan.values.max()), scan.lowest, scan.highest, scan.rescaled)
        if not scan.lowest <= reach.low <= reach.high <= scan.highest:
            raise Unreadable(
                f"DICOM with values from {reach.low:g} to {reach.high:g} and no window; add #min= and #max="
            )
        if scan.values.dtype == np.uint8 and (scan.lowest, scan.highest) == (0, 255):
            return 255 - scan.values if scan.inverted else scan.values, None
        pixels = _between(scan.values, scan.lowest, scan.highest)
        reach = reach if scan.rescaled or scan.highest - scan.lowest > 255 else None
    elif window is None:
        _require_visible(pixels, scan.values)
    return 1 - pixels if scan.inverted else pixels, reach


def from_values(
    values: np.ndarray, window: Window | None, white: float | None, has_alpha: bool, name: str
) -> tuple[np.ndarray, Reach | None]:
    """Floats in [0, 1], laid on white if the last channel is alpha."""
    is_deep = values.dtype.kind in "iu" and values.itemsize > 1
    full = 1 if values.dtype.kind not in "iu" else 65535 if is_deep else 255
    if window is None or (window.assumed and not is_signed(values)):
        black, top, is_assumed, clips = 0.0, white or full, white is None, False
    else:
        black, top, is_assumed, clips = window.black, window.white, window.assumed, not window.assumed
    if has_alpha:
        # A file's alpha fills its bits, whatever the colors do; an array's may share their range.
        values, alpha = values[..., :-1], values[..., -1:]
        opacity = _between(alpha, 0, full if alpha.max() > top else top)
        values = np.where(alpha > 0, values, 0)
    low, high = float(values.min()), float(values.max())
    require(np.isfinite([low, high]).all(), f"{name} has NaN or infinite pixels. Fill them in, or remove the image.")
    slack = ROUNDING_SLACK * (top - black)
    require(
        clips or (low >= black - slack and high <= top + slack),
        f"{name} has values from {low:g} to {high:g}, but black is {black:g} and white is {top:g}. "
        + (
            "Add #max=WHITE to the data's path to set the value of white, or scale a Dataset to [0, 1]."
            if low >= 0
            else "If a Dataset has normalized them, give the same mean= and std=; else pixels start at 0. For a scan "
            "with negative values, add #min=BLACK#max=WHITE to the data's path."
        ),
    )
    pixels = _between(values, black, top)
    reach = Reach(low, high, black, top) if is_deep and is_assumed else None
    return pixels * opacity + 1 - opacity if has_alpha else pixels, reach
