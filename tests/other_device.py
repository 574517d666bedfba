"""Tensors that claim to be on an Apple GPU and obey its rules, while a CPU does the work.

They do not mix with the host's tensors or generators, NumPy cannot read them, and they are never float64.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._pytree import tree_leaves, tree_map

DEVICE, CPU = torch.device("mps", 0), torch.device("cpu")
_MAY_MIX = {"copy_", "_foreach_copy_", "data.__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as"}


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self._claims = torch.device(device).type == DEVICE.type

    @property
    def device(self):
        return DEVICE if self._claims else CPU


class Rules(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = WeakSet()  # so that views and parameters are where their memory is
        self.operations = 0

    def holds(self, tensor):
        return tensor.layout == torch.strided and tensor.untyped_storage() in self._storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), ".".join((resolve_name(func) or func.__name__).split(".")[-2:])
        name = name if name.endswith(("__get__", "__set__")) else name.split(".")[-1]
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        here = any(map(self.holds, tensors))
        if name in ("device.__get__", "is_cpu.__get__", "is_mps.__get__") and here:
            return {"device.__get__": DEVICE, "is_cpu.__get__": False, "is_mps.__get__": True}[name]
        if name in ("device", "_parse_to"):
            return func(*args, **kwargs)
        if name in ("numpy", "__array__") and here and not kwargs.get("force"):
            raise TypeError("Cannot convert a tensor on the device to NumPy. Use Tensor.cpu() first.")

        asked = self._destination(name, args, kwargs)
        there = here if asked is None else asked.type == DEVICE.type
        if asked is not None and there:
            args, kwargs = tree_map(lambda leaf: CPU if _names_device(leaf) else leaf, (args, kwargs))
        if asked is None and here:
            self._refuse_mixing(name, args, tensors)
        for leaf in leaves:
            if isinstance(leaf, torch.Generator) and (leaf.device == DEVICE) != there:
                raise RuntimeError(f"{name} got a generator of another device.")

        result = func(*args, **kwargs)
        if asked is not None and isinstance(result, Tensor) and self._is_shared(result, args[:1], there):
            result = result.clone()
        if there:
            self._claim(name, result, tensors)
        return result

    def _destination(self, name, args, kwargs):
        if name == "cpu":
            return CPU
        for given in (kwargs.get("device"), *(args[1:2] if name in ("to", "type_as") else ())):
            if isinstance(given, Tensor):
                return DEVICE if self.holds(given) else CPU
            if isinstance(given, str | torch.device):
                return torch.device(given)
        return DEVICE if name.startswith("new_") and self.holds(args[0]) else None

    def _is_shared(self, result, sources, there):
        """Whether it still lies in memory of the side that it should have left."""
        if not there:
            return self.holds(result)
        on_host = [source for source in sources if isinstance(source, Tensor) and not self.holds(source)]
        return any(source.untyped_storage() is result.untyped_storage() for source in on_host)

    def _refuse_mixing(self, name, args, tensors):
        if name in ("__getitem__", "__setitem__"):
            if not any(isinstance(leaf, Tensor) for leaf in tree_leaves(args[1])):
                return  # a view, or a copy into one
            if self.holds(args[0]):  # its index may come from the host
                tensors = [value for value in args[2:] if isinstance(value, Tensor)]
        if name not in _MAY_MIX and any(tensor.ndim and not self.holds(tensor) for tensor in tensors):
            raise RuntimeError(f"{name} expected all tensors to be on the same device, and found {DEVICE} and cpu.")

    def _claim(self, name, result, inputs):
        on_host = {id(tensor.untyped_storage()) for tensor in inputs if not self.holds(tensor)}
        for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
            if id(tensor.untyped_storage()) in on_host:
                continue
            if tensor.dtype in (torch.float64, torch.complex128):
                raise TypeError(f"{name} made a {tensor.dtype} tensor, which the device lacks.")
            self._storages.add(tensor.untyped_storage())
            self.operations += 1


def _names_device(value):
    return isinstance(value, str | torch.device) and str(value).split(":")[0] == DEVICE.type


@contextmanager
def other_device() -> Iterator[Rules]:
    """Within this, `device="mps"` works on any machine."""
    with (
        patch.object(torch, "Generator", Generator),
        patch.object(torch.mps, "_get_default_mps_generator", lambda: torch.default_generator),
        Rules() as rules,
    ):
        yield rules
