"""The stock augmentations that RandConv is compared with: jitter, random gray, or both."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.specs import require_within
from skindeep.cues.changes import POINTWISE_CUES
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws
from skindeep.transforms.color import jitter, random_gray


@dataclass
class GreyScale(PixelMethod):
    p: float = 0.5

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "p")

    def perturbs(self) -> frozenset[str]:
        return POINTWISE_CUES

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return random_gray(images, self.p, draws)


@dataclass
class ColorJitter(PixelMethod):
    strength: float = 0.5

    def __post_init__(self) -> None:
        require_within(self, 0, 1, "strength")

    def perturbs(self) -> frozenset[str]:
        return POINTWISE_CUES

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return jitter(images, self.strength, draws)


@dataclass
class MultiAug(ColorJitter):
    strength: float = 0.3

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return random_gray(super().repaint(images, draws), 0.1, draws)
