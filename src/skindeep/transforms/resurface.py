"""The augmentation of the `skindeep` method."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws, require_flags, standardize
from skindeep.transforms.geometry import draw_warp
from skindeep.transforms.image_transform import ImageTransform
from skindeep.transforms.randconv import RandConv
from skindeep.transforms.spectrum import blurred, log_uniform, random_field, random_tilt, steepness

_IMAGE, _PLANE = (1, 2, 3), (2, 3)


class Resurface(ImageTransform):
    """Give each image new colors, texture, lighting and sharpness, and keep its shapes. Apply it after normalizing.

    Args:
        warp: also zoom, turn and shear it a little, and crowd its sides with another image of the batch. A
            `tv_tensors.Mask` that comes with it moves alike. Turn this off for boxes and points, or where the
            evidence may lie near the left or right edge.
        p: the share of images that it changes.
        generator: the source of randomness; torch's global one by default.

    Example:
        >>> import skindeep, torch
        >>> from torchvision import tv_tensors
        >>> image, mask = skindeep.Resurface()(torch.randn(3, 32, 32), tv_tensors.Mask(torch.eye(32)))
        >>> type(mask).__name__
        'Mask'
    """

    def __init__(self, *, warp: bool = True, p: float = 1.0, generator: torch.Generator | None = None) -> None:
        super().__init__(p, generator)
        require_flags(warp=warp)
        self.warp = warp
        self._convolve = RandConv()

    def on_batch(self, batch: Tensor, draws: Draws) -> Tensor:
        return self._repainted(draw_warp(batch, draws).of_images(batch) if self.warp else batch, draws)

    def on_masks(self, masks: Tensor, draws: Draws) -> Tensor:
        return draw_warp(masks, draws).of_masks(masks)

    def _repainted(self, batch: Tensor, draws: Draws) -> Tensor:
        surface = _contrast_of(self._convolve.on_batch(standardize(batch, _IMAGE), draws))
        surface = torch.where(draws.chance(0.5), _tone_curve(surface, draws), surface)
        surface = _contrast_of(torch.where(draws.chance(0.2), _outlines(surface, draws), surface))
        surface = torch.where(draws.chance(0.6), _clouded(surface, draws), surface)
        surface = torch.where(draws.chance(0.3), _solarized(surface, draws), surface)
        surface = torch.where(draws.chance(0.2), surface.mean(1, keepdim=True), surface)
        surface = _exposed(random_tilt(surface, 0.2, 0.7, draws), batch, draws)
        return torch.where(draws.chance(0.1), batch, surface)


def _contrast_of(batch: Tensor) -> Tensor:
    return standardize(batch - batch.mean(_PLANE, keepdim=True), _IMAGE)


def _tone_curve(batch: Tensor, draws: Draws) -> Tensor:
    return torch.tanh(batch * log_uniform(0.5, 4, draws) + 0.7 * draws.normal(batch.shape[1], 1, 1))


def _outlines(batch: Tensor, draws: Draws) -> Tensor:
    """Light or dark lines where the image changes fastest, at a random scale."""
    smooth = blurred(batch, log_uniform(0.15, 0.6, draws))
    lines = torch.tanh(steepness(smooth, log_uniform(1, 6, draws)))
    return torch.where(draws.chance(0.5), lines, -lines)


def _clouded(batch: Tensor, draws: Draws) -> Tensor:
    """Uneven light multiplies the image, and a more or less colorful haze adds to it."""
    _, channels, height, width = batch.shape
    light, haze = random_field(channels + 1, height, width, draws, steepest=2.5).split([1, channels], 1)
    haze = torch.lerp(haze, haze[:, :1], draws.uniform(1, 1, 1))
    return batch * (1 + light * draws.uniform(1, 1, 1, high=0.5)) + haze * draws.uniform(1, 1, 1, high=0.6)


def _solarized(batch: Tensor, draws: Draws) -> Tensor:
    """The distance from a cloudy level, so that light and dark trade places in parts of the image."""
    _, channels, height, width = batch.shape
    clouds = random_field(channels, height, width, draws, steepest=3)
    clouds = torch.lerp(clouds, clouds[:, :1], draws.uniform(1, 1, 1)) * draws.uniform(1, 1, 1, high=0.8)
    return _contrast_of((batch - clouds - draws.uniform(channels, 1, 1, low=-1.5, high=1.5)).abs())


def _exposed(surface: Tensor, original: Tensor, draws: Draws) -> Tensor:
    """A random contrast, brightness and cast, on the scale of the original."""
    spread, mean = torch.std_mean(original, _IMAGE, correction=0, keepdim=True)
    offset = 0.4 * draws.normal(1, 1, 1) + 0.2 * draws.normal(surface.shape[1], 1, 1)
    contrast = spread * log_uniform(0.25, 1.3, draws)
    return standardize(surface, _IMAGE) * contrast + (mean * draws.uniform(1, 1, 1, low=-1) + offset)
