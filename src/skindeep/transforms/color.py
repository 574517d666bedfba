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


def match_tones(values: Tensor, donors: Tensor, own: Tensor, given: Tensor) -> Tensor:
    """Each channel takes the donor's histogram, inside the masks `own` and `given` and outside them apart.

    Equal values share the middle of their ranks, so that a flat area stays flat.
    """

    def counted(images: Tensor, objects: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's bin, and the counts (N, C, region, level)."""
        bins = ((255 * images.clamp(0, 1)).round() + 256 * objects).long().flatten(2)
        counts = images.new_zeros(*bins.shape[:2], 512).scatter_add_(2, bins, images.new_ones(1).expand_as(bins))
        return bins, counts.unflatten(2, (2, 256))

    (bins, ours), (_, theirs) = counted(values, own), counted(donors, given)
    theirs = torch.where(theirs.sum(3, keepdim=True) > 0, theirs, ours).cumsum(3)  # a region that the donor lacks stays
    ranks = (ours.cumsum(3) - ours / 2) / ours.sum(3, keepdim=True).clamp(min=1)
    steps = torch.searchsorted(theirs, ranks * theirs[..., -1:]) - torch.arange(256, device=values.device)
    return values + (steps / 255).flatten(2).gather(2, bins).view_as(values)
