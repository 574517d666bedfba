"""Sorting, for the swaps that match pixels by rank."""

import numpy as np
import torch
from torch import Tensor

from skindeep.transforms.base import on_eager_cpu


def stable_order(values: Tensor) -> Tensor:
    """The stable `argsort` along the last axis. On a CPU, NumPy sorts whole numbers many times faster."""
    if not on_eager_cpu(values) or values.dtype != torch.float32:
        return values.argsort(dim=-1, stable=True)
    bits = (values.detach() + 0.0).contiguous().view(torch.int32).numpy()  # the sum turns -0 into 0
    keys = np.where(bits < 0, bits ^ 0x7FFFFFFF, bits).astype(np.int64) << 32 | np.arange(bits.shape[-1])
    return torch.from_numpy(np.sort(keys) & 0xFFFFFFFF)
