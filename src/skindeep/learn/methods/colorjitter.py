"""Random brightness, contrast, saturation and hue."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import require
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws
from skindeep.transforms.color import jitter


@dataclass
class ColorJitter(PixelMethod):
    strength: float = 0.5

    def __post_init__(self) -> None:
        require(0 <= self.strength <= 1, f"strength must lie between 0 and 1, found {self.strength}.")

    def perturbs(self) -> frozenset[str]:
        return frozenset({"color"})

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return jitter(images, self.strength, draws)
