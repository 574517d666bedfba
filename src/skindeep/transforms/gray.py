"""Gray images that a model takes as RGB. No camera that made them could give them color, so probes do not either."""

import torch
from torch import Tensor

# Saving a gray image in a color format leaves about this much color.
_ROUNDING = 2 / 255


def is_gray(batch: Tensor) -> Tensor:
    """A flag for each image, shaped to broadcast over it."""
    spread = batch.amax(1, keepdim=True) - batch.amin(1, keepdim=True)
    return (spread.mean((2, 3), keepdim=True) < _ROUNDING) & (batch.shape[1] == 3)


def alike_where_gray(batch: Tensor, by_channel: Tensor) -> Tensor:
    """`by_channel` (N, C, ...), with the first channel's values for all channels of a gray image."""
    return torch.where(is_gray(batch), by_channel[:, :1], by_channel)


def with_channels(batch: Tensor, count: int) -> Tensor:
    """Images with another number of channels become gray."""
    return batch if batch.shape[1] == count else batch.mean(1, keepdim=True).expand(-1, count, -1, -1)
