"""Which values of a deep image are black and white: one rule for a whole set, never one for each image."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from skindeep.core.errors import require
from skindeep.data.files import Unreadable, holds_signed_values, read_file
from skindeep.data.formats.dicom import Scan
from skindeep.data.sources.base import Raw, Window

SIGNED = Window(-32768, 32767, assumed=True)
_ROUNDING_SLACK = 1e-3
# If the values span less of the range than this, the camera probably had two bits fewer, or more.
_DOUBTFUL_SHARE = 1 / 4
_SEARCHED_FOR_NEGATIVES = 200


class Reach(NamedTuple):
    """The values met, within a range that nobody chose."""

    low: float
    high: float
    black: float
    white: float

    def widened(self, other: "Reach | None") -> "Reach":
        if other is None:
            return self
        low, black = min(self.low, other.low), min(self.black, other.black)
        return Reach(low, max(self.high, other.high), black, max(self.white, other.white))

    def warning(self, name: str) -> str | None:
        low = self.low if self.black else 0
        if self.high - low >= _DOUBTFUL_SHARE * (self.white - self.black):
            return None
        if self.black:
            return (
                f"The images of {name} hold only the values {low:g} to {self.high:g} of {self.black:g} to "
                f"{self.white:g}, so they are read as flat gray. Add #min={low:g}#max={max(self.high, low + 1):g} (or "
                "your own window) to the data's path, the same for every set; in Python, scale them to [0, 1]."
            )
        highest = round(self.high)
        return (
            f"The deep images of {name} reach only {highest} of {self.white:.0f}, so they are read as dark. If white "
            f"is lower, add #max={2 ** max(highest.bit_length(), 1) - 1} (or your own value) to the data's path."
        )


def spread(count: int) -> np.ndarray:
    """The rows in which to look for negative values."""
    return np.arange(0, count, 1 + count // _SEARCHED_FOR_NEGATIVES)


def is_signed(raw: Raw) -> bool:
    if isinstance(raw, np.ndarray):
        return raw.dtype.kind == "i" and raw.itemsize in (2, 4)
    return raw.mode == "I" if isinstance(raw, Image.Image) else holds_signed_values(raw)


def assumed_window(images: Iterable[Raw]) -> Window | None:
    """Signed integers count from zero like any others, unless the set has negative ones."""
    for raw in filter(is_signed, images):
        try:
            values = raw if isinstance(raw, np.ndarray | Image.Image) else read_file(raw, "An image")
        except Unreadable:
            continue
        if np.asarray(values).min() < 0:
            return SIGNED
    return None


def _between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    pixels = values.astype(np.float32)
    if black:
        pixels -= np.float32(black)
    pixels /= np.float32(white - black)
    return pixels.clip(0, 1, out=pixels)


def from_scan(scan: Scan, window: Window | None, white: float | None) -> tuple[np.ndarray, Reach | None]:
    """The user's range, or else the file's window, or else all that its bits can hold."""
    reach = None
    if window is not None and not window.assumed:
        pixels = _between(scan.values, window.black, window.white)
    elif white is not None:
        pixels = _between(scan.values, 0, white)
    elif scan.windowed is not None:
        pixels = scan.windowed
    else:
        low, high = float(scan.values.min()), float(scan.values.max())
        if not scan.lowest <= low <= high <= scan.highest:
            raise Unreadable(f"DICOM with values from {low:g} to {high:g} and no window; add #min= and #max=")
        if scan.values.dtype == np.uint8 and (scan.lowest, scan.highest) == (0, 255):
            return 255 - scan.values if scan.inverted else scan.values, None
        pixels = _between(scan.values, scan.lowest, scan.highest)
        reach = Reach(low, high, scan.lowest, scan.highest) if scan.highest - scan.lowest > 255 else None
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
    slack = _ROUNDING_SLACK * (top - black)
    require(
        clips or (low >= black - slack and high <= top + slack),
        f"{name} has values from {low:g} to {high:g}, but black is {black:g} and white is {top:g}. "
        + (
            "Add #max=WHITE to the data's path to set the value of white, or scale a Dataset to [0, 1]."
            if low >= 0
            else "Give pixels that start at 0, before any normalization, and pass mean and std apart. For a scan with "
            "negative values, add #min=BLACK#max=WHITE to the data's path."
        ),
    )
    pixels = _between(values, black, top)
    reach = Reach(low, high, black, top) if is_deep and is_assumed else None
    return pixels * opacity + 1 - opacity if has_alpha else pixels, reach
