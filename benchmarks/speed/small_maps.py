"""A training step in bf16 on a CPU, with small convolutions as matrix products and as torch runs them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import timm
import torch

from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench
from skindeep.core.hardware import autocast, has_native_bf16
from skindeep.learn.small_maps import AsProducts


def small_maps(bench: Bench) -> Iterator[Row]:
    if bench.on_gpu or not has_native_bf16(bench.device):
        return
    network = timm.create_model("resnet18", num_classes=7).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), 1e-5, fused=True)

    def step(images: torch.Tensor, route: Callable[[], AbstractContextManager[object]]) -> None:
        optimizer.zero_grad()
        with autocast(bench.device, "bf16"), route():
            loss = network(images).float().square().mean()
        loss.backward()
        optimizer.step()

    for side in bench.pick((32, 64, 112), (), (32,)):
        images = torch.randn(bench.pick(32, 32, 2), side, side, 3).permute(0, 3, 1, 2)
        times = bench.race({"ours": partial(step, images, AsProducts), "plain": partial(step, images, nullcontext)}, 5)
        yield Row(
            f"ResNet-18 step, {len(images)}×{side}², bf16: small convolutions as products",
            times["ours"],
            times["plain"],
        )
