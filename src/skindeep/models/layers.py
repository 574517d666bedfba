"""Finding, replacing and listening to the layers of a network that we did not write."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn

from skindeep.core.errors import InputError

Layer = nn.Linear | nn.Conv2d


def is_distilled_pair(names: Collection[str]) -> bool:
    """DeiT and its kin average two heads, one of which learned from a teacher."""
    return len(names) == 2 and sum("dist" in name for name in names) == 1


def resize_head(network: nn.Module, name: str, outputs: int) -> None:
    old = network.get_submodule(name)
    assert isinstance(old, Layer)
    bias, device = old.bias is not None, old.weight.device
    if isinstance(old, nn.Linear):
        network.set_submodule(name, nn.Linear(old.in_features, outputs, bias, device))
    else:
        shape = (old.kernel_size, old.stride, old.padding)
        network.set_submodule(name, nn.Conv2d(old.in_channels, outputs, *shape, bias=bias, device=device))  # type: ignore[arg-type]


def first_convolution(network: nn.Module) -> tuple[str, nn.Conv2d] | None:
    """None if a linear layer comes first."""
    name, layer = next(((n, layer) for n, layer in network.named_modules() if isinstance(layer, Layer)), ("", None))
    return (name, layer) if isinstance(layer, nn.Conv2d) else None


def input_channels(network: nn.Module) -> int | None:
    first = first_convolution(network)
    return first[1].in_channels if first else None


def resize_input(network: nn.Module, name: str, channels: int) -> None:
    """Let a convolution take another number of channels. Its weights are left to be loaded."""
    layer = network.get_submodule(name)
    assert isinstance(layer, nn.Conv2d)
    parent = network
    for part in name.split("."):
        # transformers checks its input against a number of its own.
        if getattr(parent, "num_channels", None) == layer.in_channels:
            vars(parent)["num_channels"] = channels
        parent = parent.get_submodule(part)
    weight = layer.weight.new_zeros(layer.out_channels, channels, *layer.kernel_size)
    layer.in_channels, layer.weight = channels, nn.Parameter(weight, layer.weight.requires_grad)


def with_new_heads(network: nn.Module, names: Collection[str], outputs: int) -> nn.Module:
    network = deepcopy(network)
    for name in names:
        resize_head(network, name, outputs)
    return network


def set_layout(network: nn.Module, layout: torch.memory_format) -> None:
    for weight in network.parameters():
        if not nn.parameter.is_lazy(weight) and weight.ndim == 4:
            weight.data = weight.data.to(memory_format=layout)


def early_layer(network: nn.Module) -> nn.Module:
    """The first pooling layer that leaves a feature map, or else the first convolution."""
    for kinds in (nn.MaxPool2d | nn.AvgPool2d, nn.Conv2d):
        for layer in network.modules():
            if isinstance(layer, kinds):
                return layer
    raise InputError("This method needs a model with a convolution or a pooling layer.")


def batch_norms(network: nn.Module) -> list[nn.modules.batchnorm._BatchNorm]:
    norms = (layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm))
    return [layer for layer in norms if layer.track_running_stats]


@contextmanager
def _hooked(hooks: Collection[tuple[nn.Module, Callable[..., Tensor | None]]]) -> Iterator[None]:
    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # compiled code would pass new hooks by
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for layer, hook in hooks:
            stack.enter_context(layer.register_forward_hook(hook))
        yield


@contextmanager
def running_order(network: nn.Module) -> Iterator[list[str]]:
    """Collect the name of each linear layer and convolution as it runs."""
    names: list[str] = []
    layers = [(name, layer) for name, layer in network.named_modules() if name and isinstance(layer, Layer)]
    with _hooked([(layer, partial(lambda name, *_: names.append(name), name)) for name, layer in layers]):
        yield names


@contextmanager
def overriding(layer: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    with _hooked([(layer, lambda _, __, output: change(output))]):
        yield


@contextmanager
def listening(layer: nn.Module, to_input: bool = False) -> Iterator[list[Tensor]]:
    """Collect what leaves, or enters, a layer. Copies, since the next layer may work in place."""
    heard: list[Tensor] = []
    with _hooked([(layer, lambda _, inputs, output: heard.append((inputs[0] if to_input else output).clone()))]):
        yield heard
