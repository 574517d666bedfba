"""The drop-in transforms. Their limit is a copy of the batch, which any transform must pay."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn.functional import conv2d

from benchmarks.speed import plain
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench
from skindeep import RadialFilter, RandConv
from skindeep.transforms.base import Draws


def fourier(bench: Bench) -> Iterator[Row]:
    for count, side in ((2048, 32), (64, 224)):
        images, radius = torch.rand(bench.pick(count, count, 4), 3, side, side), 11 * side / 32
        on_device = images.to(bench.device)
        rivals = {
            "ours": partial(RadialFilter(radius), on_device),
            "plain": partial(plain.fourier_filter, images, plain.radial_mask(side, radius)),
            "limit": on_device.clone,
        }
        error = (rivals["ours"]().cpu() - rivals["plain"]()).abs().max()
        yield Row(
            f"Fourier filter, {len(images):,}×{side}², float32",
            **bench.race(rivals, 11),
            agreement=f"pixels differ by at most {error:.0e}",
            notes="the two FFTs; the limit is a copy of the batch",
        )


def randconv(bench: Bench) -> Iterator[Row]:
    images = torch.randn(bench.pick(64, 64, 4), 3, 224, 224, device=bench.device)
    augment = RandConv(generator=torch.Generator(bench.device))
    # Each size once, since the plain way's time hangs on the one size that it draws.
    times = bench.race(
        {
            "ours": lambda: [augment(images) for _ in plain.SIZES],
            "plain": lambda: [plain.randconv(images, size) for size in plain.SIZES],
            "limit": lambda: [images.clone() for _ in plain.SIZES],
        },
        11,
    )
    ours, kernels = (
        work(Draws(len(images), bench.device, torch.Generator().manual_seed(0)))
        for work in (partial(augment.on_batch, images), partial(augment.draw, 3))
    )
    expected = torch.stack([conv2d(image, kernel, padding=3) for image, kernel in zip(images, kernels[0], strict=True)])
    yield Row(
        f"RandConv, {len(images)}×224², float32: a kernel per image, against one per batch",
        **{name: timing.scaled(1 / len(plain.SIZES)) for name, timing in times.items()},
        agreement=f"with the same kernels, pixels differ by at most {(ours - expected).abs().max():.0e}",
        notes="the convolutions; the limit is a copy of the batch",
    )
