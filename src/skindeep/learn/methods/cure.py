"""The targeted cure that `harden` builds from an audit's findings."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.learn.methods.base import PixelMethod, Views
from skindeep.transforms.base import Draws
from skindeep.transforms.spectrum import random_tilt


@dataclass
class Cure(PixelMethod):
    def views(self) -> Views:
        return Views(2, 1.0, supervise_all=True)

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        return random_tilt(images, draws)
