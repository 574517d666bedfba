"""Color changes for batches of pixels in [0, 1], with a strength of its own for each image."""

import torch
from torch import Tensor

from skindeep.transforms.base import Draws


def luminance(batch: Tensor) -> Tensor:
    if batch.shape[1] != 3:
        return batch.mean(1, keepdim=True)
    return 0.299 * batch[:, :1] + 0.587 * batch[:, 1:2] + 0.114 * batch[:, 2:]


def random_gray(batch: Tensor, probability: float, draws: Draws) -> Tensor:
    return torch.where(draws.chance(probability), luminance(batch), batch)


def turn_hue(batch: Tensor, turns: Tensor) -> Tensor:
    """Add `turns` to the HSV hue of RGB images."""
    red, green, blue = batch.split(1, 1)
    value = batch.amax(1, keepdim=True)
    chroma = value - batch.amin(1, keepdim=True)
    sector = torch.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sector = torch.where(value == red, green - blue, sector) / chroma.clamp(min=1e-8)
    phase = (sector + 6 * turns + torch.arange(5, 0, -2, device=batch.device).view(3, 1, 1)) % 6
    return value - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


def jitter(batch: Tensor, strength: float, draws: Draws) -> Tensor:
    """Random brightness, contrast, saturation and hue, in that order, each clipped to [0, 1]."""
    brightness, contrast, saturation, hue = draws.uniform(4, 1, 1, 1, low=-strength, high=strength).unbind(1)
    batch = (batch * (1 + brightness)).clamp(0, 1)
    batch = torch.lerp(luminance(batch).mean((2, 3), keepdim=True), batch, 1 + contrast).clamp(0, 1)
    if batch.shape[1] != 3:
        return batch
    return turn_hue(torch.lerp(luminance(batch), batch, 1 + saturation).clamp(0, 1), hue)
