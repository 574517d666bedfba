"""Telling weights that were learned or fixed from those just drawn, and drawing them anew."""

from collections.abc import Collection, Iterator

import torch
from torch import Tensor, nn

_FROZEN_NORM = {"running_mean": 0, "running_var": 1, "weight": 1, "bias": 0}


def _telling_weights(network: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Those whose values are not all alike."""
    for name, weight in network.named_parameters():
        if not nn.parameter.is_lazy(weight) and weight.is_floating_point() and (weight != weight.flatten()[:1]).any():
            yield name, weight


def undrawn_weights(network: nn.Module, rebuilt: nn.Module) -> dict[str, int]:
    """The name and size of each weight that came out the same when the network was built from another seed."""
    others = dict(_telling_weights(rebuilt))
    return {n: w.numel() for n, w in _telling_weights(network) if n in others and torch.equal(w, others[n])}


def is_mostly(network: nn.Module, sizes: dict[str, int]) -> bool:
    return 2 * sum(sizes.values()) > sum(weight.numel() for _, weight in _telling_weights(network))


@torch.no_grad()
def reinitialize(network: nn.Module, only: Collection[str] | None = None) -> None:
    """Each layer resets itself. A weight that none resets keeps its mean and spread, and nothing else."""
    network.cpu()  # so that the seed gives the same weights, whichever device the network came on
    before = {name: w.clone() for name, w in _telling_weights(network) if only is None or name in only}
    if not before:
        return
    owners = {name.rpartition(".")[0] for name in before}
    for name, layer in reversed(list(network.named_modules())):  # so that a block has the last word on its parts
        reset = getattr(layer, "reset_parameters", None) or getattr(layer, "_reset_parameters", None)
        has_statistics = "running_var" in layer._buffers
        if reset and (only is None or name in owners or has_statistics):
            reset()
        elif has_statistics:
            for key, buffer in layer.named_buffers(recurse=False):
                buffer.fill_(_FROZEN_NORM.get(key, 0))
    for name, weight in network.named_parameters():
        if name in before and torch.equal(weight, before[name]):
            # A vector is a scale or a bias, which starts out level.
            weight.normal_(float(weight.mean()), float(weight.std()) if weight.ndim > 1 else 0)
