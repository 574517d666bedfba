"""Wide 3×3 convolutions with a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016). For inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

_POINTS = (0, 1, -1, 2, -0.5)  # and infinity
_TILE, _SPAN = 4, 6  # outputs and inputs along a side
# Below these, moving the data costs more than the products save.
_LEAST_CHANNELS, _LEAST_SIDE, _LEAST_TILES = 128, 7, 24
_MOST_WEIGHTS = 1 << 24  # transformed, they take four times the room


@cache
def _matrices() -> tuple[np.ndarray, ...]:
    """The transforms of tiles and of kernels, and the way back, as in Toom and Cook's product of polynomials."""

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])

    along_a_side = np.linalg.inv(powers(_SPAN)).T, powers(3), powers(_TILE).T
    return tuple(np.kron(matrix, matrix).astype(np.float32) for matrix in along_a_side)


def _suits(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and min(layer.in_channels, layer.out_channels) >= _LEAST_CHANNELS
        and type(layer.weight) is nn.Parameter  # or else a hook makes it anew for each batch
    )


def pays_on(device: torch.device) -> bool:
    """It has been timed only with AVX2. Wider units make the products cheaper, and not the moves."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"


class Winograd:
    """For a network whose weights no longer change."""

    def __init__(self, network: nn.Module) -> None:
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d) and _suits(layer)]
        self.layers = layers[: (np.cumsum([layer.weight.numel() for layer in layers]) <= _MOST_WEIGHTS).sum()]
        self._kernels: dict[nn.Conv2d, Tensor] = {}

    @contextmanager
    def in_use(self) -> Iterator[None]:
        for layer in self.layers:
            vars(layer)["_conv_forward"] = partial(self._convolve, layer)
        try:
            yield
        finally:
            for layer in self.layers:
                del vars(layer)["_conv_forward"]

    def _convolve(self, layer: nn.Conv2d, batch: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        count, (channels, height, width) = len(batch), batch.shape[-3:]
        down, across = -(-height // _TILE), -(-width // _TILE)
        is_large = min(height, width) >= _LEAST_SIDE and count * down * across >= _LEAST_TILES
        is_plain = batch.ndim == 4 and weight is layer.weight and not torch.is_autocast_enabled("cpu")
        if not (is_large and is_plain and batch.is_contiguous(memory_format=torch.channels_last)):
            return nn.Conv2d._conv_forward(layer, batch, weight, bias)
        forth, of_kernels, back = map(torch.from_numpy, _matrices())
        if layer not in self._kernels:
            self._kernels[layer] = (of_kernels @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(
                -1, channels, len(weight)
            )
        padded = pad(batch.permute(0, 2, 3, 1), (0, 0, 1, _TILE * across + 1 - width, 1, _TILE * down + 1 - height))
        tiles = padded.unfold(1, _SPAN, _TILE).unfold(2, _SPAN, _TILE).permute(4, 5, 0, 1, 2, 3).reshape(_SPAN**2, -1)
        products = (forth @ tiles).view(_SPAN**2, -1, channels) @ self._kernels[layer]
        result = (back @ products.flatten(1)).view(_TILE, _TILE, count, down, across, -1).permute(2, 3, 0, 4, 1, 5)
        result = result.reshape(count, _TILE * down, _TILE * across, -1)[:, :height, :width].contiguous()
        return (result if bias is None else result.add_(bias)).permute(0, 3, 1, 2)
