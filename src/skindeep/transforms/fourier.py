"""The Fourier filters of Jo and Bengio (2017). Masks are in `rfft2` layout."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from skindeep.transforms.base import in_chunks


def apply_mask(batch: Tensor, masks: Tensor) -> Tensor:
    """Multiply the spectra of `batch` (N, C, H, W) by real `masks` (N or 1, C or 1, H, up to W // 2 + 1)."""
    width, kept = batch.shape[-1], masks.shape[-1]

    def filtered(images: Tensor, gains: Tensor) -> Tensor:
        if kept == width // 2 + 1:
            return torch.fft.irfft2(torch.fft.rfft2(images).mul_(gains), s=images.shape[-2:])
        spectra = torch.fft.fft(torch.fft.rfft(images)[..., :kept], dim=-2).mul_(gains)
        return torch.fft.irfft(torch.fft.ifft(spectra, dim=-2), width)

    # One cast here spares a cast of the mask for every chunk.
    return in_chunks(filtered, batch, masks.to(torch.promote_types(batch.dtype, torch.complex64)))


def trimmed(mask: Tensor) -> Tensor:
    """Without its last columns of zeros, which `apply_mask` then need not transform."""
    used = mask.flatten(0, -2).any(0).nonzero()
    return mask[..., : int(used[-1]) + 1] if len(used) else mask


def frequencies(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The vertical and horizontal frequency of each mode, in cycles per pixel."""
    return torch.fft.fftfreq(height, device=device)[:, None], torch.fft.rfftfreq(width, device=device)[None]


def radial_mask(height: int, width: int, radius: float | None = None, frequency: float | None = None) -> Tensor:
    """Ones for the modes within `radius` bins, or within `frequency` cycles per pixel."""
    rows, columns = torch.arange(height)[:, None], torch.arange(width // 2 + 1)[None]
    rows = torch.minimum(rows, height - rows)
    if radius is None:
        assert frequency is not None
        period = math.lcm(height, width)
        rows, columns, radius = rows * (period // height), columns * (period // width), frequency * period
    # In integers, with the radius a hair up, so that rounding never drops a mode on the boundary.
    limit = math.floor(min(radius, 2.0**30) ** 2 * (1 + 1e-14))
    return (rows**2 + columns**2 <= limit).float()[None, None]


def random_masks(shape: tuple[int, ...], p: float, seed: int, protect_mean: bool = False) -> Iterator[Tensor]:
    """An endless row of masks that drop each mode of each channel with probability `p`.

    Taking the real part of the paper's complex result equals averaging the mask with its mirror image.
    """
    generator, half = torch.Generator().manual_seed(seed), shape[-1] // 2 + 1
    while True:
        kept = torch.rand(1, *shape, generator=generator) >= p
        if protect_mean:
            kept[..., 0, 0] = True
        mirrored = kept.flip(-2, -1).roll((1, 1), (-2, -1))
        yield (kept[..., :half].float() + mirrored[..., :half]) / 2
