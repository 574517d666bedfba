"""Training in bf16 on a CPU, where torch's convolutions of small feature maps are slower than matrix products."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.grad import conv2d_input
from torch.overrides import TorchFunctionMode

_MOST_PIXELS = 7 * 7  # of the output
_FEWEST_CHANNELS = 128


def _windows(maps: Tensor, stride: int) -> Tensor:
    """(N, H, W, 3, 3, C), a view."""
    padded = pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    return padded.unfold(1, 3, stride).unfold(2, 3, stride).permute(0, 1, 2, 4, 5, 3)


class _Convolution(torch.autograd.Function):
    """3×3, padded by one. Autograd's own gradient of `_windows` would cost all that is gained."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.stride = stride
        result = _windows(maps, stride).flatten(3) @ weight.permute(2, 3, 1, 0).flatten(0, 2)
        return result.permute(0, 3, 1, 2).clone()  # the next layer may work in place, which a view forbids

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (maps, weight), stride = ctx.saved_tensors, ctx.stride
        of_weight = gradient.permute(0, 2, 3, 1).flatten(0, 2).T @ _windows(maps, stride).flatten(3).flatten(0, 2)
        if stride == 1 and len(weight) > gradient[:, 0].numel() // 2:  # torch would spend its time reordering weights
            mirrored = _windows(gradient, 1).flip(3, 4).movedim(5, 3).flatten(3)
            of_maps = (mirrored @ weight.permute(0, 2, 3, 1).flatten(0, 2)).permute(0, 3, 1, 2)
        else:
            of_maps = conv2d_input(maps.shape, weight, gradient, stride, 1)
        return of_maps, of_weight.unflatten(1, (3, 3, -1)).permute(0, 3, 1, 2), None


def _gains(maps: Tensor, weight: Tensor, bias: Tensor | None, stride: Any, *rest: object) -> bool:
    is_plain = (
        bias is None and weight.shape[2:] == (3, 3) and stride in ((1, 1), (2, 2)) and rest == ((1, 1), (1, 1), 1)
    )
    if not (is_plain and maps.ndim == 4 and maps.dtype == torch.bfloat16):
        return False
    return bool(maps.shape[1] >= _FEWEST_CHANNELS and maps.shape[2:].numel() <= _MOST_PIXELS * stride[0] ** 2)


class AsProducts(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and _gains(*args):  # seven, as `nn.Conv2d` calls it
            return _Convolution.apply(args[0], args[1].bfloat16(), args[3][0])
        return func(*args, **(kwargs or {}))


def quick_convolutions(device: torch.device) -> AbstractContextManager[object]:
    return AsProducts() if device.type == "cpu" and torch.is_autocast_enabled("cpu") else nullcontext()
