"""Fine patterns that are spread evenly over the picture, as fur, cloth and stripes are."""

import math
from collections.abc import Mapping
from itertools import product

import torch
from torch import Tensor

from skindeep.core.memory import ImageMemory
from skindeep.cues.base import Cue, Setting, Tester
from skindeep.cues.finding import Finding
from skindeep.transforms.base import Draws, in_chunks
from skindeep.transforms.fourier import apply_mask
from skindeep.transforms.spectrum import log_uniform, radii, random_tilt

# Half-octave rings of frequencies, in cycles per pixel. What is coarser than the first always counts as shape.
_RINGS = (0.125, 0.25, 0.5)
_ORIENTATIONS = 4
# A band's response counts as texture up to about this multiple of its median over the image.
_EVENNESS = 2.5
_SLOW_FROM_VALUES, _REMEMBERED_VALUES = 3 * 64**2, 100 * 3 * 224**2


class Texture(Cue):
    name = title = "texture"
    carries_object = is_default = True
    margin, class_margin = 0.15, 0.3  # unbiased models of natural images reach 0.12, and more in single classes
    scanned_as = ("spectrum", "file")
    if_unchanged = "these images have hardly any texture"
    blur = 1
    described_by = ("surfaces", "quality")
    also_perturbs = frozenset({"spectrum", "low-pass", "waves"})

    def fitted(self, tester: Tester) -> Cue:
        return _RememberingTexture() if tester.pixels[0].numel() >= _SLOW_FROM_VALUES else self

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        return images - self._texture_of(images) + self._texture_of(donors)

    def _texture_of(self, images: Tensor) -> Tensor:
        return texture_of(images)

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """All fine detail, outlines included, is the donor's, at a random strength."""
        return images + _fine_part(donors * draws.uniform(1, 1, 1, high=1.5) - images, _RINGS[0])

    def augment_gently(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        borrowed = _fine_part(donors - images, log_uniform(0.25, 0.5, draws)) * draws.chance(0.5)
        return random_tilt(images + borrowed, 0.22, 1, draws)

    def treatment(self, finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
        return {"resurface" if is_mild else self.name: True}


class _RememberingTexture(Texture):
    """An image comes up with both of its donors, and as a donor itself. Its texture costs as much as a model's pass."""

    def __init__(self) -> None:
        self._memory = ImageMemory[Tensor]()

    def _texture_of(self, images: Tensor) -> Tensor:
        most = 1 + _REMEMBERED_VALUES // images[0].numel()
        return torch.stack(self._memory.results(images, lambda new: map(torch.clone, texture_of(new)), most))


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
