"""Fine patterns that are spread evenly over the picture, as fur, cloth and stripes are."""

import math
from itertools import product

import torch
from torch import Tensor

from skindeep.cues.base import Augment, Cue, Swap
from skindeep.transforms.base import Draws, in_chunks
from skindeep.transforms.fourier import apply_mask
from skindeep.transforms.spectrum import log_uniform, radii, random_tilt

# Half-octave rings of frequencies, in cycles per pixel. What is coarser than the first always counts as shape.
_RINGS = (0.125, 0.25, 0.5)
_ORIENTATIONS = 4
# A band's response counts as texture up to about this multiple of its median over the image.
_EVENNESS = 2.5


def _swap(images: Tensor, donors: Tensor, own: Tensor, given: Tensor) -> Tensor:
    return images - own + given


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """All fine detail, outlines included, is the donor's, at a random strength."""
    return images + _fine_part(donors * draws.uniform(1, 1, 1, high=1.5) - images, _RINGS[0])


def _augment_gently(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    borrowed = _fine_part(donors - images, log_uniform(0.25, 0.5, draws)) * draws.chance(0.5)
    return random_tilt(images + borrowed, 0.22, 1, draws)


def _fine_part(images: Tensor, corner: Tensor | float) -> Tensor:
    return apply_mask(images, (1 - 1 / (1 + (radii(images) / corner) ** 8)).view(-1, 1, *radii(images).shape))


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


FINE_DETAIL = frozenset({"texture", "spectrum", "low-pass", "waves"})
CUE = Cue(
    "texture",
    "texture",
    # Unbiased models of natural images reach 0.12, and more in single classes.
    swap=Swap(_swap, 0.15, 0.3, find=texture_of, if_unchanged="these images have hardly any texture", blur=1),
    cure=Augment(_augment, FINE_DETAIL, gently=_augment_gently, is_default=True),
    carries_object=True,
    scanned_as=("spectrum", "file"),
    described_by=("surfaces", "quality"),
)
