"""The limit: the bare network on ready tensors, in its best layout."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.speed.timing import Bench
from skindeep.core.hardware import autocast
from skindeep.learn.cuda_graph import Graphed

LAYOUTS = (torch.contiguous_format, torch.channels_last)


def fastest_forward(bench: Bench, network: nn.Module, side: int) -> tuple[Callable[[], object], int]:
    """A forward pass at the best layout and batch size, and that size."""
    passes = {}
    for index, layout in enumerate(LAYOUTS):
        laid_out = torch.no_grad()(deepcopy(network).to(bench.device, memory_format=layout).eval())
        for size in bench.pick((2, 4, 8, 16), (128, 256, 512), (2,)):
            images = torch.randn(size, 3, side, side, device=bench.device).contiguous(memory_format=layout)
            passes[index, size] = partial(laid_out, images)
    times = bench.race(passes, 3)
    best = min(times, key=lambda key: times[key].median / key[1])
    return passes[best], best[1]


def fastest_step(bench: Bench, network: nn.Module, views: int, side: int, precision: str) -> Callable[[], object]:
    """Forward, backward and fused Adam on `views` images, with each layer in the mode that it comes in.

    The recipe fixes the batch size. On a GPU, a CUDA graph.
    """
    steps = {index: _step(bench, deepcopy(network), views, side, precision, x) for index, x in enumerate(LAYOUTS)}
    times = bench.race(steps, 9 if bench.on_gpu else 2, warm_ups=5 if bench.on_gpu else 1)
    return steps[min(times, key=lambda key: times[key].median)]


def _step(
    bench: Bench, network: nn.Module, views: int, side: int, precision: str, layout: torch.memory_format
) -> Callable[[], object]:
    device, graphed = bench.device, bench.device.type == "cuda"
    network = network.to(device, memory_format=layout)
    images = torch.randn(views, 3, side, side, device=device).contiguous(memory_format=layout)
    labels = torch.randint(10, (views,), device=device)
    # A rate this low never fits the one batch, which would fill the gradients with slow subnormal numbers.
    optimizer = torch.optim.Adam(network.parameters(), 1e-9, fused=True, capturable=graphed)

    def step() -> Tensor:
        optimizer.zero_grad()
        with autocast(device, precision):
            loss = cross_entropy(network(images), labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return Graphed(step, torch.Generator(device)) if graphed else step
