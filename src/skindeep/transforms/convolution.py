"""Convolution with a kernel of its own for each image."""

import torch
from torch import Tensor
from torch.nn import functional

from skindeep.transforms.base import large_empty_like, on_eager_cpu

# From this many pixels up, a call per image in channels-last beats one grouped call on a CPU.
_LOOP_FROM_PIXELS = 96 * 96


def convolve(batch: Tensor, kernels: Tensor) -> Tensor:
    """Correlate `batch` (N, C, ...) with `kernels` (N or 1, O, C, ...), zero-padded to keep the size."""
    count, channels, *space = batch.shape
    outputs, padding = kernels.shape[1], kernels.shape[-1] // 2
    conv = functional.conv2d if len(space) == 2 else functional.conv3d
    kernels = kernels.to(batch.dtype)
    if on_eager_cpu(batch) and batch.shape[2:].numel() >= _LOOP_FROM_PIXELS:
        return convolve_each(batch, list(kernels.expand(count, *kernels.shape[1:])))
    if padding == 0:
        return _mix_channels(batch, kernels)
    if kernels.shape[0] == 1:
        return conv(batch, kernels[0], padding=padding)
    planes = batch.reshape(1, count * channels, *space)
    if batch.device.type == "cpu":
        return conv(planes, kernels.flatten(0, 1), padding=padding, groups=count).reshape(count, outputs, *space)
    # cuDNN may launch a kernel per group, but a depthwise convolution is one launch.
    depthwise = kernels.transpose(1, 2).reshape(-1, 1, *kernels.shape[3:])
    parts = conv(planes, depthwise, padding=padding, groups=count * channels)
    return parts.reshape(count, channels, outputs, *space).sum(1)


def convolve_each(batch: Tensor, kernels: list[Tensor]) -> Tensor:
    flat = batch.ndim == 4
    conv, layout = (functional.conv2d, torch.channels_last) if flat else (functional.conv3d, torch.channels_last_3d)
    result = large_empty_like(batch) if len(kernels[0]) == batch.shape[1] else _empty(batch, len(kernels[0]))
    for index, kernel in enumerate(kernels):
        image = batch[index : index + 1]
        if padding := kernel.shape[-1] // 2:
            result[index : index + 1] = conv(image.contiguous(memory_format=layout), kernel, padding=padding)
        else:
            result[index : index + 1] = _mix_channels(image, kernel[None])
    return result


def _mix_channels(batch: Tensor, kernels: Tensor) -> Tensor:
    """As `convolve`, for kernels of one pixel."""
    return (kernels.flatten(2) @ batch.flatten(2)).unflatten(2, batch.shape[2:])


def _empty(batch: Tensor, channels: int) -> Tensor:
    return batch.new_empty(len(batch), channels, *batch.shape[2:])


def convolve_sized(batch: Tensor, kernels: Tensor, sizes: Tensor) -> Tensor:
    """As `convolve`, for square kernels that are zero outside their central `sizes`. A CPU skips the zeros."""
    if not on_eager_cpu(batch):
        return convolve(batch, kernels)
    dims, full = batch.ndim - 2, kernels.shape[-1]

    def center(padded: Tensor, size: int) -> Tensor:
        for axis in range(-dims, 0):
            padded = padded.narrow(axis, (full - size) // 2, size)
        return padded.to(batch.dtype)

    if len(kernels) == 1:
        return convolve(batch, center(kernels, int(sizes)))
    if batch.shape[2:].numel() >= _LOOP_FROM_PIXELS:
        return convolve_each(batch, [center(*pair) for pair in zip(kernels, sizes.tolist(), strict=True)])
    result = torch.empty_like(batch)
    for size in sizes.unique().tolist():
        rows = (sizes == size).nonzero()[:, 0]
        result[rows] = convolve(batch[rows], center(kernels[rows], size))
    return result
