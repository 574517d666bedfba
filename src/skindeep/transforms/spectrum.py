"""Randomization in the Fourier domain: of an image's own spectrum, and of fields to add to it."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.fourier import apply_mask, frequencies


def random_tilt(batch: Tensor, draws: Draws, lowest: float = 0.1) -> Tensor:
    """Weaken or strengthen all that lies above a random frequency, from `lowest` to 1/2 cycle per pixel."""
    radius = torch.hypot(*frequencies(batch.shape[2], batch.shape[3], batch.device))
    corner = lowest * (0.5 / lowest) ** draws.uniform(1, 1, 1)
    above = 1 - 1 / (1 + (radius / corner) ** draws.uniform(1, 1, 1, low=2, high=12))
    return apply_mask(batch, 1 + above * draws.uniform(1, 1, 1, low=-2, high=1).clamp(min=-1))


def random_field(channels: int, height: int, width: int, draws: Draws, slopes: tuple[float, float] = (1, 3)) -> Tensor:
    """Clouds of unit variance, whose amplitude falls with frequency by a random power."""
    cycles = (torch.hypot(*frequencies(height, width, draws.device)) * max(height, width)).clamp(min=1)
    spectrum = torch.view_as_complex(draws.normal(channels, *cycles.shape, 2).contiguous())
    spectrum = spectrum * cycles ** -draws.uniform(1, 1, 1, low=slopes[0], high=slopes[1])
    return standardize(torch.fft.irfft2(spectrum, s=(height, width)), (2, 3))
