"""What another camera, light or place would change in a photograph. For pixels in [0, 1], at any size."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import interpolate, max_pool2d

from skindeep.transforms.base import Draws, on_eager_cpu, standardize
from skindeep.transforms.color import luminance
from skindeep.transforms.geometry import pixel_centers, resample
from skindeep.transforms.gray import is_gray
from skindeep.transforms.regions import backdrop_of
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


def clutter(batch: Tensor, draws: Draws) -> Tensor:
    """The middle of each image, where its object is, mirrored again and again at a random size and brightness."""
    height, width = batch.shape[2:]
    middle = batch[..., height // 4 : height - height // 4, width // 4 : width - width // 4]
    extent = draws.uniform(1, 1, low=1, high=3)
    y, x = (extent * centers + draws.uniform(1, 1, low=-2, high=2) for centers in pixel_centers(batch))
    return resample(middle, y, x, "reflection") * draws.uniform(1, 1, 1, low=0.4, high=1.2)


def surround_of(batch: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """True on a ring of random width, on the image's backdrop, and in the corners on the donor's.

    Without color, a backdrop is too easily confused with a part of the object, such as a lung. So there it
    counts only in the corners.
    """
    y, x = pixel_centers(batch)
    ring = torch.maximum(y.abs(), x.abs()) > 1 - draws.uniform(1, 1, 1, low=0.1, high=0.25)
    corners, has_color = torch.hypot(y, x) > 0.85, ~is_gray(batch) & (batch.shape[1] == 3)
    margin = max(1, min(batch.shape[2:]) // 56)  # a thin line of the backdrop would still give the class away
    own = max_pool2d(backdrop_of(batch).to(batch.dtype), 2 * margin + 1, 1, margin) > 0
    return ring | own & (corners | has_color) | backdrop_of(donors) & corners
