"""Cue swaps: give an image the color or the texture of a donor, and keep its shape."""

import math
from itertools import product

import torch
from torch import Tensor

from skindeep.transforms.base import in_chunks
from skindeep.transforms.color import luminance

# Half-octave rings of frequencies, in cycles per pixel. What is coarser than the first always counts as shape.
_RINGS = (0.125, 0.25, 0.5)
_ORIENTATIONS = 4
# A band's response counts as texture up to about this multiple of its median over the image.
_EVENNESS = 2.5


def swap_color(batch: Tensor, donors: Tensor) -> Tensor:
    """Keep each pixel's luminance, and give it the chroma of the donor's pixel of the same luminance rank."""
    own, given = luminance(batch), luminance(donors)
    chroma = (donors - given).flatten(2)
    own_order, given_order = (x.flatten(2).argsort(dim=2, stable=True).expand_as(chroma) for x in (own, given))
    return own + torch.empty_like(chroma).scatter_(2, own_order, chroma.gather(2, given_order)).view(batch.shape)


def _rings_and_wedges(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Their products are one-sided filters, whose real parts add up to a high-pass."""
    y, x = torch.fft.fftfreq(height, device=device)[:, None], torch.fft.fftfreq(width, device=device)[None]
    octaves = torch.log2(torch.hypot(y, x).clamp(1e-6, _RINGS[-1]) / _RINGS[0])
    rings = (1 - (octaves - torch.arange(len(_RINGS), device=device)[:, None, None]).abs()).clamp(min=0)
    steps = torch.atan2(y, x) * _ORIENTATIONS / math.pi - torch.arange(_ORIENTATIONS, device=device)[:, None, None]
    wedges = (1 - ((steps + _ORIENTATIONS) % (2 * _ORIENTATIONS) - _ORIENTATIONS).abs()).clamp(min=0)
    return 2 * rings, wedges


def _for_both_parts(factors: Tensor) -> Tensor:
    """To scale the real and the imaginary parts. Broadcasting over so short an axis is much slower."""
    return torch.view_as_real(torch.complex(factors, factors))


def texture_of(batch: Tensor) -> Tensor:
    """The part of each image that is spread evenly over it.

    In a band of one scale and orientation, an outline gives a few strong responses, and a texture gives responses of
    similar strength everywhere. So whatever stands well above the band's median is left to the shape.
    """
    rings, wedges = map(_for_both_parts, _rings_and_wedges(batch.shape[2], batch.shape[3], batch.device))
    stride = max(1, min(batch.shape[2:]) // 16)

    def evenly_spread(images: Tensor) -> Tensor:
        spectra = torch.view_as_real(torch.fft.fft2(images.contiguous()))
        texture = torch.zeros_like(spectra)
        for ring, wedge in product(rings, wedges):  # one band at a time, so that large images fit in memory
            response = torch.view_as_real(torch.fft.ifft2(torch.view_as_complex(spectra * (ring * wedge))))
            energy = torch.add(*response.square().sum(1, keepdim=True).unbind(-1))
            typical = energy[..., ::stride, ::stride].flatten(2).median(2).values[..., None, None]
            damping = 1 + (energy / (typical * _EVENNESS**2 + 1e-12)).square()
            texture.addcdiv_(response, _for_both_parts(damping))
        return texture[..., 0]

    return in_chunks(evenly_spread, batch)


def swap_texture(batch: Tensor, donors: Tensor) -> Tensor:
    return batch - texture_of(batch) + texture_of(donors)
