"""A convolution of small images with large kernels, as products in the Fourier domain."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.transforms.base import on_eager_cpu

# With fewer images, transforming the weights costs more than it saves.
_LEAST_IMAGES = 16
_MOST_PIXELS = 16 * 16
# A complex number is held as its projections on three directions, so that a product takes three real ones, not four.
_DIRECTIONS = np.pi * np.arange(3) / 3


@cache
def _transforms(height: int, width: int, size: int) -> tuple[np.ndarray, ...]:
    """One axis at a time, as real matrices. No output wraps around, so any period that holds the image will do."""
    modes = (height + 1) // 2
    # With frequencies shifted by a half, no mode is its own mirror image, and exactly half of them are needed.
    down = np.pi * np.outer(np.arange(modes) + 0.5, np.arange(height)) / modes
    across = 2 * np.pi * np.outer(np.arange(width), np.arange(width)) / width

    def horizontal(columns: int, directions: np.ndarray) -> np.ndarray:
        angles = (across[:, None, :columns] + directions[:, None]).reshape(-1, columns)
        return np.hstack([np.cos(angles), np.sin(angles)])

    vertical = np.stack([np.cos(down), -np.sin(down)], 1).reshape(-1, height)
    of_kernels = np.cos(
        down[:, None, None, :size, None] + across[:, None, None, :size] - _DIRECTIONS[:, None, None]
    ).reshape(-1, size * size)
    matrices = (
        vertical,
        horizontal(width, _DIRECTIONS),
        of_kernels,
        horizontal(width - size + 1, 2 * _DIRECTIONS).T * 4 / (3 * width),
        vertical[:, : height - size + 1].T / modes,
    )
    return tuple(np.ascontiguousarray(matrix, np.float32) for matrix in matrices)


class SpectralConv2d(nn.Conv2d):
    """An unpadded `Conv2d`. On a CPU in float32, it takes a route that needs a quarter of the multiplications."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size)

    def forward(self, batch: Tensor) -> Tensor:
        count, inputs, height, width = batch.shape
        suits = self.weight.dtype == torch.float32 and count >= _LEAST_IMAGES and height * width <= _MOST_PIXELS
        if not (on_eager_cpu(batch) and suits) or torch.is_autocast_enabled("cpu"):  # in bf16 it gains nothing
            return super().forward(batch)
        outputs, size = self.out_channels, self.kernel_size[0]
        vertical, horizontal, of_kernels, horizontal_back, vertical_back = map(
            torch.from_numpy, _transforms(height, width, size)
        )
        rows = (vertical @ batch.permute(2, 3, 0, 1).reshape(height, -1)).view(-1, 2 * width, count * inputs)
        spectra = horizontal.expand(len(rows), -1, -1).bmm(rows).view(-1, count, inputs)
        kernels = of_kernels @ self.weight.permute(2, 3, 1, 0).reshape(size * size, -1)
        products = spectra.bmm(kernels.view(-1, inputs, outputs)).view(len(rows), 3 * width, -1)
        rows = horizontal_back.expand(len(rows), -1, -1).bmm(products)
        result = (vertical_back @ rows.view(len(vertical), -1)).view(
            height - size + 1, width - size + 1, count, outputs
        )
        assert self.bias is not None
        return (result + self.bias).permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
