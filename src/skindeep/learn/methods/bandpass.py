"""A 3×3 Laplacian of Gaussian, then per-image standardization, for half of the images."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from skindeep.cues.changes import FILTER_CUES
from skindeep.learn.methods.base import PixelMethod
from skindeep.transforms.base import Draws, standardize


@dataclass
class BandPass(PixelMethod):
    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        squares = torch.arange(-1, 2, device=images.device) ** 2
        squares = squares[:, None] + squares
        kernel = (squares - 2) * torch.exp(-squares / 2) / (2 * math.pi)
        channels = images.shape[1]
        edges = conv2d(images, kernel.repeat(channels, 1, 1, 1), padding=1, groups=channels)
        return torch.where(draws.chance(0.5), standardize(edges, (1, 2, 3)), images)
