"""Finding, replacing and listening to the layers of a network that we did not write."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from skindeep.core.errors import InputError


def find_head(network: nn.Module, outputs: int | None = None) -> tuple[str, nn.Linear | nn.Conv2d]:
    """The last linear layer or convolution; if `outputs` is given, the last of that width."""
    for name, layer in reversed(list(network.named_modules())):
        if name and isinstance(layer, nn.Linear | nn.Conv2d) and outputs in (None, len(layer.weight)):
            return name, layer
    raise InputError("Cannot find the model's last linear layer. Build it with one output for each class.")


@contextmanager
def tracing(network: nn.Module) -> Iterator[list[tuple[str, Tensor]]]:
    """Collect the name and output of each linear layer and convolution, in the order in which they run."""
    ran: list[tuple[str, Tensor]] = []
    hooks = [
        layer.register_forward_hook(partial(lambda name, _, __, output: ran.append((name, output.clone())), name))
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
    ]
    try:
        yield ran
    finally:
        for hook in hooks:
            hook.remove()


def is_distilled_pair(names: Collection[str]) -> bool:
    """DeiT and its kin average two heads, one of which learned from a teacher."""
    return len(names) == 2 and sum("dist" in name for name in names) == 1


def resize_head(network: nn.Module, name: str, outputs: int) -> None:
    old = network.get_submodule(name)
    assert isinstance(old, nn.Linear | nn.Conv2d)
    options: dict[str, Any] = {"bias": old.bias is not None, "device": old.weight.device}
    if isinstance(old, nn.Linear):
        network.set_submodule(name, nn.Linear(old.in_features, outputs, **options))
    else:
        shape: Any = (old.kernel_size, old.stride, old.padding)
        network.set_submodule(name, nn.Conv2d(old.in_channels, outputs, *shape, **options))


def input_channels(network: nn.Module) -> int | None:
    first = next((layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)), None)
    return first.in_channels if isinstance(first, nn.Conv2d) else None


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
def listening(layer: nn.Module, to_input: bool = False) -> Iterator[list[Tensor]]:
    """Collect what leaves, or enters, a layer. Copies, since the next layer may work in place."""
    heard: list[Tensor] = []
    hook = layer.register_forward_hook(
        lambda _, inputs, output: heard.append((inputs[0] if to_input else output).clone())
    )
    try:
        yield heard
    finally:
        hook.remove()
