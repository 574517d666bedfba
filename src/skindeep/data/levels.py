"""Which values of a deep image are black and white: one rule for a whole set, never one for each image."""

from typing import NamedTuple

import numpy as np

from skindeep.core.errors import require
from skindeep.core.preprocess import Levels
from skindeep.data.files import Unreadable, decoding
from skindeep.data.formats.dicom import Scan

CLIPPED_SHARE = 0.01  # of an image's pixels, that may lie beyond the depth of its set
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
        if self.high - (self.low if self.black else 0) >= _DOUBTFUL_SHARE * (self.white - self.black):
            return None
        return (
            f"The images of {name} hold only the values {self.low:g} to {self.high:g} of {self.black:g} to "
            f"{self.white:g}, so they have little contrast. If their white is another value, as from a camera of fewer "
            "bits, add #max=WHITE or #min=BLACK#max=WHITE to the data's path."
        )


def _between(values: np.ndarray, black: float, white: float) -> np.ndarray:
    pixels = values.astype(np.float32)
    pixels -= np.float32(black)
    pixels /= np.float32(white - black)
    return pixels.clip(0, 1, out=pixels)


def _require_visible(pixels: np.ndarray, values: np.ndarray) -> None:
    for shade, hidden in (("black", pixels < 0.5 / 255), ("white", pixels > 254.5 / 255)):
        if hidden.mean() > _HIDDEN_SHARE and values[hidden].min() < values[hidden].max():
            raise Unreadable(f"DICOM whose own window turns it all {shade}; set yours with #min= and #max=")


def states_no_range(scan: Scan) -> bool:
    """It has no window, and claims all 16 bits, which few scanners fill."""
    with decoding(""):
        return scan.highest - scan.lowest > 1 << 15 and scan.windowed() is None


def from_scan(scan: Scan, levels: Levels | None, name: str) -> tuple[np.ndarray, Reach | None]:
    """The user's range, or else the file's window, or else the bits that it states or its set uses."""
    reach = None
    if levels and levels.origin != "data":
        pixels = _between(scan.values, levels.black, levels.white)
    elif levels and levels.white - levels.black != 65535 and states_no_range(scan):
        pixels, reach = _in_range(scan.values, levels, name)
    else:
        with decoding(""):
            windowed = scan.windowed()
        if windowed is not None:
            _require_visible(pixels := windowed, scan.values)
        elif scan.values.dtype == np.uint8 and (scan.lowest, scan.highest) == (0, 255):
            return 255 - scan.values if scan.inverted else scan.values, None
        else:
            pixels, reach = _by_stated_bits(scan)
    return 1 - pixels if scan.inverted else pixels, reach


def _by_stated_bits(scan: Scan) -> tuple[np.ndarray, Reach | None]:
    reach = Reach(float(scan.values.min()), float(scan.values.max()), scan.lowest, scan.highest, scan.rescaled)
    if not scan.lowest <= reach.low <= reach.high <= scan.highest:
        raise Unreadable(f"DICOM with values from {reach.low:g} to {reach.high:g} and no window; add #min= and #max=")
    is_deep = scan.rescaled or scan.highest - scan.lowest > 255
    return _between(scan.values, scan.lowest, scan.highest), reach if is_deep else None


def from_values(
    values: np.ndarray, levels: Levels | None, has_alpha: bool, name: str
) -> tuple[np.ndarray, Reach | None]:
    """Floats in [0, 1], laid on white if the last channel is alpha."""
    is_integer = values.dtype.kind in "iu"
    full = 1 if not is_integer else 65535 if values.itemsize > 1 else 255
    if levels is None or (levels.origin == "data" and (not is_integer or values.dtype == np.uint8)):
        levels = Levels(0, full, "data" if full == 65535 else "max")
    if not has_alpha:
        return _in_range(values, levels, name)
    # A file's alpha fills its bits, whatever the colors do; an array's may share their range.
    values, alpha = values[..., :-1], values[..., -1:]
    opacity = _between(alpha, 0, full if alpha.max() > levels.white else levels.white)
    pixels, reach = _in_range(np.where(alpha > 0, values, 0), levels, name)
    return pixels * opacity + 1 - opacity, reach


def _in_range(values: np.ndarray, levels: Levels, name: str) -> tuple[np.ndarray, Reach | None]:
    black, white, low, high = levels.black, levels.white, float(values.min()), float(values.max())
    require(np.isfinite([low, high]).all(), f"{name} has NaN or infinite pixels. Fill them in, or remove the image.")
    slack = ROUNDING_SLACK * (white - black)
    if levels.origin != "window" and (low < black - slack or high > white + slack):
        require(
            levels.origin == "data" and ((values < black) | (values > white)).mean() <= CLIPPED_SHARE,
            f"{name} has values from {low:g} to {high:g}, but black is {black:g} and white is {white:g}. "
            + (
                "Add #max=WHITE to the data's path to set the value of white, or scale a Dataset to [0, 1]."
                if low >= 0
                else "If a Dataset has normalized them, give the same mean= and std=; else pixels start at 0. For a "
                "scan with negative values, add #min=BLACK#max=WHITE to the data's path."
            ),
        )
    return _between(values, black, white), Reach(low, high, black, white) if levels.origin == "data" else None
