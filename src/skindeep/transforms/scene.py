"""What another camera, light or place would change in a photograph. For pixels in [0, 1], at any size."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from skindeep.transforms.base import Draws, on_eager_cpu, standardize
from skindeep.transforms.color import luminance
from skindeep.transforms.gray import is_gray
from skindeep.transforms.spectrum import random_tilt

# Frequencies and kernels were chosen at this side. Larger images get the same changes, enlarged.
REFERENCE_SIDE = 112


def enlargement(batch: Tensor) -> float:
    return max(1, min(batch.shape[2:]) / REFERENCE_SIDE)


def at_reference_size(change: Callable[[Tensor, Draws], Tensor], batch: Tensor, draws: Draws) -> Tensor:
    """Change a shrunken copy, enlarge it, and put back a random share of the finer detail."""
    if (factor := enlargement(batch)) == 1:
        return change(batch, draws)
    size = batch.shape[2:]
    small = interpolate(batch, [round(side / factor) for side in size], mode="bilinear", antialias=True)
    detail = batch - interpolate(small, size, mode="bilinear")
    return interpolate(change(small, draws), size, mode="bilinear") + detail * draws.uniform(1, 1, 1)


def gray_as(original: Tensor, changed: Tensor) -> Tensor:
    gray = is_gray(original)
    return changed if on_eager_cpu(original) and not gray.any() else torch.where(gray, luminance(changed), changed)


def relit(batch: Tensor, draws: Draws) -> Tensor:
    """Another tone curve, exposure and contrast, and uneven light."""
    batch = (batch.clamp(min=1e-4).log() * draws.uniform(1, 1, 1, low=-0.7, high=0.4).exp()).exp()
    brightness, contrast = draws.uniform(2, 1, 1, 1, low=0.6, high=1.4).unbind(1)
    batch = torch.lerp(luminance(batch).mean((2, 3), keepdim=True), batch, contrast) * brightness
    shade = interpolate(draws.normal(1, 4, 4), batch.shape[2:], mode="bicubic")
    return batch * (shade * draws.uniform(1, 1, 1, high=0.35)).exp()


def tinted(batch: Tensor, draws: Draws) -> Tensor:
    """Another saturation and white balance."""
    batch = torch.lerp(luminance(batch), batch, draws.uniform(1, 1, 1, low=0.5, high=1.5))
    return batch * (1 + 0.06 * draws.normal(batch.shape[1], 1, 1))


def refocused(batch: Tensor, draws: Draws) -> Tensor:
    return random_tilt(batch, 0.12 / enlargement(batch), 0.5, draws)


def swap_cast(batch: Tensor, donors: Tensor) -> Tensor:
    """Each channel takes the donor's mean, and the image its contrast. Differences of color within it stay."""
    own, given = (images - images.mean((2, 3), keepdim=True) for images in (batch, donors))
    return standardize(own, (1, 2, 3)) * given.std((1, 2, 3), correction=0, keepdim=True) + (donors - given)
