"""Milder color jitter, then gray for one image in ten."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.learn.methods.colorjitter import ColorJitter
from skindeep.transforms.base import Draws
from skindeep.transforms.color import random_gray


@dataclass
class MultiAug(ColorJitter):
    strength: float = 0.3

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return random_gray(super().repaint(images, draws), 0.1, draws)
