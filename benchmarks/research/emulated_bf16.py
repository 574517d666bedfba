"""bf16 arithmetic at the speed of float32, for measuring accuracy on a CPU that lacks it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

_aten = torch.ops.aten
_PRODUCTS = {_aten.mm, _aten.addmm, _aten.bmm, _aten.baddbmm, _aten.convolution, _aten.convolution_backward}


class EmulatedBf16(TorchDispatchMode):
    """Products of bf16 tensors are summed in float32 and rounded once, as the hardware does."""

    def __torch_dispatch__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if getattr(func, "overloadpacket", None) not in _PRODUCTS or args[0].dtype != torch.bfloat16:
            return func(*args, **kwargs or {})
        result = func(*tree_map_only(Tensor, Tensor.float, args), **kwargs or {})
        return tree_map_only(Tensor, Tensor.bfloat16, result)
