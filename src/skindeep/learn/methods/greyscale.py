"""Random conversion to gray."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import require
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws
from skindeep.transforms.color import random_gray


@dataclass
class GreyScale(PixelMethod):
    p: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.p <= 1, f"p must lie between 0 and 1, found {self.p}.")

    def perturbs(self) -> frozenset[str]:
        return frozenset({"color"})

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return random_gray(images, self.p, draws)
