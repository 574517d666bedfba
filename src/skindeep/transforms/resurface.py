"""The augmentation of the `skindeep` method."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, ImageTransform
from skindeep.transforms.randconv import RandConv
from skindeep.transforms.spectrum import random_tilt


class Resurface(ImageTransform):
    """Give each image a new surface. Apply it after normalizing."""

    def __init__(self, *, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.generator = generator

    def transform(self, batch: Tensor, draws: Draws) -> Tensor:
        return RandConv().transform(random_tilt(batch, draws), draws)
