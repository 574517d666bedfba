"""Moving pixels: crops, flips and warps, with parameters of their own for each image."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, pad

from skindeep.transforms.base import Draws


def shift(batch: Tensor, pixels: int, draws: Draws) -> Tensor:
    """Pad with zeros and take a random crop of the original size."""
    count, _, height, width = batch.shape
    offsets = draws.integers(2 * pixels + 1, 2, 1)
    rows = offsets[:, 0] + torch.arange(height, device=batch.device)
    columns = offsets[:, 1] + torch.arange(width, device=batch.device)
    images = torch.arange(count, device=batch.device)[:, None, None]
    padded = pad(batch, (pixels,) * 4).permute(0, 2, 3, 1)
    return padded[images, rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def flip(batch: Tensor, draws: Draws) -> Tensor:
    return torch.where(draws.chance(0.5), batch.flip(-1), batch)


def turn(batch: Tensor, draws: Draws) -> Tensor:
    """One of the eight ways to turn and mirror a square, or of the four that keep an oblong's shape."""
    batch = flip(torch.where(draws.chance(0.5), batch.flip(-2), batch), draws)
    return torch.where(draws.chance(0.5), batch.mT, batch) if batch.shape[-2] == batch.shape[-1] else batch


def pixel_centers(batch: Tensor) -> tuple[Tensor, Tensor]:
    """The y (H, 1) and x (1, W) of each pixel, from -1 to 1 across the image."""
    y, x = ((torch.arange(side, device=batch.device) * 2 + 1) / side - 1 for side in batch.shape[-2:])
    return y[:, None], x[None]


def within_border(batch: Tensor, y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    height, width = batch.shape[-2:]
    return y.clamp(1 / height - 1, 1 - 1 / height), x.clamp(1 / width - 1, 1 - 1 / width)


def resample(batch: Tensor, y: Tensor, x: Tensor, padding: str) -> Tensor:
    if batch.device.type == "mps":  # which misreads channels-last (pytorch issue 174339), and lacks border padding
        batch = batch.contiguous()
        if padding == "border":
            (y, x), padding = within_border(batch, y, x), "zeros"
    grid = torch.stack(torch.broadcast_tensors(x, y), -1).to(batch.dtype)
    return grid_sample(batch, grid, padding_mode=padding, align_corners=False)


def resized_crop(batch: Tensor, least_area: float, draws: Draws) -> Tensor:
    """Enlarge a random crop that covers at least `least_area` of the image, with an aspect from 3:4 to 4:3."""
    side = draws.uniform(1, 1, low=least_area).sqrt()
    aspect = draws.uniform(1, 1, low=-math.log(4 / 3) / 2, high=math.log(4 / 3) / 2).exp()
    y, x = (
        centers * extent + (1 - extent) * draws.uniform(1, 1, low=-1)
        for centers, extent in zip(
            pixel_centers(batch), ((side / aspect).clamp(max=1), (side * aspect).clamp(max=1)), strict=True
        )
    )
    return resample(batch, y, x, "border")


@dataclass(frozen=True)
class Warp:
    """Where each pixel (N, H, W) comes from: in its own image, or at the sides in the previous one of the batch."""

    y: Tensor
    x: Tensor
    neighbor_x: Tensor
    at_sides: Tensor  # (N, 1, H, W)

    def of_images(self, batch: Tensor) -> Tensor:
        neighbors = resample(batch.roll(1, 0), self.y, self.neighbor_x, "reflection")
        return torch.where(self.at_sides, neighbors, resample(batch, self.y, self.x, "reflection"))

    def of_masks(self, masks: Tensor) -> Tensor:
        """For (N, ..., H, W). Takes the nearest pixel by its index, which keeps values of any dtype exact."""
        count, height, width = self.y.shape
        at_sides = self.at_sides[:, 0]
        images = (torch.arange(count, device=at_sides.device)[:, None, None] - at_sides.long()) % count
        rows, columns = _nearest(self.y, height), _nearest(torch.where(at_sides, self.neighbor_x, self.x), width)
        source = tuple(index.to(masks.device) for index in (images, rows, columns))
        return masks.movedim((-2, -1), (1, 2))[source].movedim((1, 2), (-2, -1)).contiguous()


def _nearest(positions: Tensor, side: int) -> Tensor:
    pixels = ((positions + 1) * side / 2).floor().long() % (2 * side)
    return torch.minimum(pixels, 2 * side - 1 - pixels)  # reflected at the edges


def draw_warp(batch: Tensor, draws: Draws) -> Warp:
    """Zoom, turn, shear, narrow and move each image a little. Half of them get parts of another at their sides."""
    y, x = (centers.to(draws.device) for centers in pixel_centers(batch))
    turn, shear, down, right = (draws.uniform(1, 1, low=-most, high=most) for most in (0.2, 0.3, 0.1, 0.12))
    extent = draws.uniform(1, 1, low=-math.log(1.5), high=math.log(1.15)).exp()
    narrowing = draws.uniform(1, 1, low=-0.23, high=0.47).exp()
    from_y = extent * (y * turn.cos() + x * turn.sin()) + down
    from_x = extent * narrowing * (x * turn.cos() + y * (shear - turn.sin())) + right
    margin = draws.uniform(1, 1, low=0.45, high=0.8)
    at_sides = draws.chance(0.5) & (from_x.abs() > margin)[:, None]
    return Warp(from_y, from_x, from_x - 2 * margin * from_x.sign(), at_sides)
