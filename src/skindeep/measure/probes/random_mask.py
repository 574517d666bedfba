"""Jo and Bengio's random Fourier mask. By default many masks share the images, since one alone is a lottery."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import check_seed
from skindeep.measure.probes.base import Filter, Shape
from skindeep.transforms.fourier import random_masks


@dataclass(frozen=True)
class Random(Filter):
    p: float = 0.1
    seed: int = 0
    masks: int = 16
    protect_mean: bool = True
    resembles = frozenset({"spectrum"})

    def __post_init__(self) -> None:
        require(0 <= self.p <= 1, f"p must lie between 0 and 1, found {self.p}.")
        require(1 <= self.masks <= 1024, f"masks must lie between 1 and 1024, found {self.masks}.")
        check_seed(self.seed)

    def gains(self, shape: Shape) -> Tensor:
        return random_masks(shape, self.p, self.seed, self.masks, self.protect_mean)
