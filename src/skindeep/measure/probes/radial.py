"""Jo and Bengio's low-pass filter."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.folders import Json
from skindeep.measure.metrics import Shape
from skindeep.measure.probes.filter import Filter
from skindeep.transforms.fourier import radial_mask

DEFAULT_FREQUENCY = 11 / 32


@dataclass(frozen=True)
class Radial(Filter):
    r: float | None = None
    f: float | None = None
    resembles = frozenset({"low-pass"})
    meaning = "fine detail removed"

    def __post_init__(self) -> None:
        require(self.r is None or self.f is None, "radial takes r (bins) or f (cycles per pixel), not both.")
        require(self.r is None or self.r >= 0, f"r must be at least 0, found {self.r}.")
        require(
            self.f is None or 0 <= self.f <= 1, f"f is in cycles per pixel, from 0 to 1. For bins, write r={self.f}."
        )

    @property
    def frequency(self) -> float:
        return DEFAULT_FREQUENCY if self.f is None else self.f

    def settings(self, shape: Shape) -> Json:
        if self.r is None:
            return {"f": round(self.frequency, 9)}
        return {"f": round(self.r / shape[1], 9)} if shape[1] == shape[2] else {"r": self.r}

    def gains(self, shape: Shape) -> Tensor:
        return radial_mask(shape[1], shape[2], self.r, self.frequency)
