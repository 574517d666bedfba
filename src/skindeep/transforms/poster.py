"""Drawing a photograph: a few flat colors, and dark outlines. For pixels in [0, 1]."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws
from skindeep.transforms.spectrum import blurred, log_uniform, steepness

_COLORS, _ROUNDS = 6, 2
_STRIDE = 7  # the palette is fitted on so few of the pixels


def posterized(batch: Tensor, draws: Draws) -> Tensor:
    """A random share of the colors is left as white paper, so the results range from a cartoon to a line drawing."""
    smooth = blurred(batch, log_uniform(0.15, 0.5, draws))
    pixels = smooth.flatten(2).mT
    palette = _palette(pixels, draws)
    paints = torch.lerp(palette, draws.uniform(*palette.shape[1:]), draws.uniform(1, 1, high=0.5))
    paints = torch.where(draws.uniform(_COLORS, 1) < draws.uniform(1, 1), 1, paints)
    flat = paints.take_along_dim(_nearest(pixels, palette), 1).mT.reshape(batch.shape)
    return flat * (1 - torch.tanh(steepness(smooth, log_uniform(1.5, 5, draws)).square()))


def _palette(pixels: Tensor, draws: Draws) -> Tensor:
    """By k-means, from random pixels."""
    palette, some = pixels.take_along_dim(draws.integers(pixels.shape[1], _COLORS, 1), 1), pixels[:, ::_STRIDE]
    for _ in range(_ROUNDS):
        members = (_nearest(some, palette) == torch.arange(_COLORS, device=pixels.device)).to(pixels.dtype).mT
        counts = members.sum(2, keepdim=True)
        palette = torch.where(counts > 0, members @ some / counts.clamp(min=1), palette)
    return palette


def _nearest(pixels: Tensor, palette: Tensor) -> Tensor:
    return torch.baddbmm(palette.square().sum(2)[:, None], pixels, palette.mT, alpha=-2).argmin(2, keepdim=True)
