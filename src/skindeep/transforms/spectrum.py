"""Randomization in the Fourier domain: of an image's own spectrum, and of fields to add to it."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.fourier import apply_mask, frequencies


def radii(batch: Tensor) -> Tensor:
    """The frequency of each mode in cycles per pixel, in `rfft2` layout."""
    return torch.hypot(*frequencies(batch.shape[2], batch.shape[3], batch.device))


def log_uniform(low: float, high: float, draws: Draws) -> Tensor:
    return low * (high / low) ** draws.uniform(1, 1, 1)


def blurred(batch: Tensor, width: Tensor) -> Tensor:
    """By a Gaussian, whose gain falls to 1/e at `width` cycles per pixel."""
    return apply_mask(batch, torch.exp(-((radii(batch) / width) ** 2)))


def steepness(batch: Tensor, unit: Tensor) -> Tensor:
    """The squared slope at each pixel, where `unit` times the image's mean counts as one."""
    slopes = batch.diff(dim=2, append=batch[:, :, -1:]), batch.diff(dim=3, append=batch[..., -1:])
    energy = (slopes[0].square() + slopes[1].square()).sum(1, keepdim=True)
    return energy / (energy.mean((1, 2, 3), keepdim=True) * unit + 1e-8)


def random_tilt(batch: Tensor, lowest: float, probability: float, draws: Draws) -> Tensor:
    """Weaken or strengthen, with a smooth edge, all above a random frequency from `lowest` to 1/2 cycle per pixel."""
    above = 1 - 1 / (1 + (radii(batch) / log_uniform(lowest, 0.5, draws)) ** draws.uniform(1, 1, 1, low=2, high=6))
    change = draws.uniform(1, 1, 1, low=-2, high=1).clamp(min=-1) * draws.chance(probability)
    return apply_mask(batch, 1 + above * change)


def hermitian(spectrum: Tensor, width: int) -> Tensor:
    """The nearest spectrum of a real image, in `rfft2` layout. For any other, `irfft2` differs by device."""
    spectrum = spectrum.clone()
    # Only these columns hold their own mirror images.
    for column in (0,) if width % 2 else (0, width // 2):
        modes = spectrum[..., column]
        modes.copy_((modes + modes.flip(-1).roll(1, -1).conj()) / 2)
    return spectrum


def random_field(channels: int, height: int, width: int, draws: Draws, steepest: float) -> Tensor:
    """Clouds of unit variance, whose amplitude falls with frequency by a random power from 1 to `steepest`."""
    cycles = (torch.hypot(*frequencies(height, width, draws.device)) * max(height, width)).clamp(min=1)
    spectrum = torch.view_as_complex(draws.normal(channels, *cycles.shape, 2).contiguous())
    spectrum = spectrum * cycles ** -draws.uniform(1, 1, 1, low=1, high=steepest)
    return standardize(torch.fft.irfft2(hermitian(spectrum, width), s=(height, width)), (2, 3))
