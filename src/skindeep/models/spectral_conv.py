"""A convolution of small images with large kernels, as products in the Fourier domain."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.transforms.base import on_eager_cpu

# With fewer images, transforming the weights costs more than it saves.
_LEAST_IMAGES = 16
_MOST_PIXELS = 16 * 16


@cache
def _matrices(height: int, width: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of images and of kernels, and the way back, for one of each pair of mirrored modes."""
    modes = [(y, x) for y in range(height) for x in range(width) if (y, x) <= (-y % height, -x % width)]
    copies = np.array([1 + ((y, x) != (-y % height, -x % width)) for y, x in modes])

    def waves(rows: int, columns: int) -> np.ndarray:
        angles = 2 * np.pi * (np.array(modes) / (height, width)) @ np.indices((rows, columns)).reshape(2, -1)
        return np.stack([np.cos(angles), np.sin(angles)], 1)

    back = waves(height - size + 1, width - size + 1) * copies[:, None, None] / (height * width)
    forth, of_kernels, back = (
        part.reshape(2 * len(modes), -1).astype(np.float32) for part in (waves(height, width), waves(size, size), back)
    )
    return forth, of_kernels, back.T


class SpectralConv2d(nn.Conv2d):
    """An unpadded `Conv2d`. On a CPU, it takes a route that needs a third of the multiplications."""

    def __init__(self, inputs: int, outputs: int, size: int) -> None:
        super().__init__(inputs, outputs, size)

    def forward(self, batch: Tensor) -> Tensor:
        count, inputs, height, width = batch.shape
        suits = self.weight.dtype == torch.float32 and count >= _LEAST_IMAGES and height * width <= _MOST_PIXELS
        if not (on_eager_cpu(batch) and suits):
            return super().forward(batch)
        outputs, size = self.out_channels, self.kernel_size[0]
        forth, of_kernels, back = map(torch.from_numpy, _matrices(height, width, size))
        spectra = (forth @ batch.permute(2, 3, 0, 1).reshape(height * width, -1)).view(-1, 2, count, inputs)
        kernels = self.weight.permute(2, 3, 1, 0).reshape(size * size, -1)
        real, imaginary = ((of_kernels[part::2] @ kernels).view(-1, inputs, outputs) for part in (0, 1))
        # Each mode of the images times the conjugate of the kernels', in real arithmetic.
        turned = spectra.flip(1) * spectra.new_tensor([1, -1]).view(2, 1, 1)
        products = torch.baddbmm(spectra.flatten(1, 2) @ real, turned.flatten(1, 2), imaginary)
        result = (back @ products.view(-1, count * outputs)).view(height - size + 1, width - size + 1, count, outputs)
        assert self.bias is not None
        return (result + self.bias.to(result.dtype)).permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
