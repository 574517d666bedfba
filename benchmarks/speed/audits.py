"""Audits of ResNet-18 on folders of JPEGs, in float32."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision.models import resnet18

import skindeep
from benchmarks.speed import inputs, plain
from benchmarks.speed.limits import fastest_forward
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench, Timing
from skindeep.core.hardware import true_float32
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.measure.observations import CLEAN

PROBES = ("radial", "random:masks=1,protect_mean=false")


@torch.no_grad()
def _network(folder: Path, side: int, device: torch.device) -> nn.Module:
    """Untrained, but with its statistics fitted, so that its answers vary and agreement means something."""
    torch.manual_seed(0)
    network, data = resnet18(num_classes=10).to(device), plain.photos(folder, side)
    images = torch.stack([data[row][0] for row in range(10)]).to(device)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    network.fc.bias -= network(images).mean(0)
    return network.eval()


def _decoding(bench: Bench, folder: Path, side: int) -> Callable[[], object]:
    size, ahead = (128, 2) if bench.on_gpu else (8, 0)
    return lambda: sum(1 for _ in Reader(open_data(folder), Preprocess((side, side))).batches(size, "Decoding", ahead))


def three_conditions(bench: Bench) -> Iterator[Row]:
    count, side = bench.pick(160, 2048, 10), bench.pick(224, 224, 32)
    folder = inputs.photos(bench.folder, count)
    masks = (None, plain.radial_mask(side, 11 * side / 32), plain.random_mask(side, 0.1, 0))
    network, answers = _network(folder, side, bench.device), {}
    lent = deepcopy(network)

    def ours() -> None:
        options = {"size": side, "mean": plain.MEAN, "std": plain.STD, "device": bench.device}
        found = skindeep.audit(lent, folder, probes=PROBES, **options).predictions.sort_by("path")
        conditions, outputs = (found[column].to_numpy() for column in ("condition", "prediction_index"))
        answers["ours"] = np.stack([outputs[conditions == condition] for condition in (CLEAN, *PROBES)])

    def pass_per_probe() -> None:
        answers["plain"] = np.stack(
            [plain.predict(network, plain.photos(folder, side, m), bench.device) for m in masks]
        )

    with true_float32():
        forward, size = fastest_forward(bench, network, side)
        batches = math.ceil(3 * count / size)
        rivals = {"ours": ours, "plain": pass_per_probe, "limit": lambda: [forward() for _ in range(batches)]}
        times = bench.race(rivals | {"decoding": _decoding(bench, folder, side)}, 3, warm_ups=0)
    limit, decoding = times["limit"].scaled(3 * count / (batches * size)), times["decoding"].median
    yield Row(
        f"Audit of ResNet-18, {count:,} JPEGs, three conditions, float32",
        times["ours"],
        times["plain"],
        limit,
        f"{(answers['ours'] == answers['plain']).mean():.2%} of predictions, "
        f"spread over {len(np.unique(answers['plain']))} classes",
        f"{'bound by decoding, which' if decoding > limit.median else 'decoding'} alone takes "
        f"{decoding / times['ours'].median:.0%} of the time; the rest is the filters and set-up",
    )


def default_audit(bench: Bench, thousands: int = 1) -> Iterator[Row]:
    """The plain pass is timed on a thousand photos, before and after, and scaled up."""
    thousand, side = bench.pick(1000, 1000, 20), bench.pick(224, 224, 32)
    count = thousands * thousand
    few, folder = inputs.photos(bench.folder, thousand), inputs.photos(bench.folder, count)
    network, views = _network(few, side, bench.device), []
    options = {"size": side, "mean": plain.MEAN, "std": plain.STD, "device": bench.device}

    @true_float32()
    def plain_pass() -> float:
        return thousands * bench.seconds(lambda: plain.predict(network, plain.photos(few, side), bench.device))

    before = plain_pass()
    with network.fc.register_forward_pre_hook(lambda _, given: views.append(len(given[0]))):
        seconds = bench.seconds(lambda: skindeep.audit(network, folder, out=bench.folder / f"a{count}", **options))
    one_pass = Timing((before, plain_pass()))
    with true_float32():
        forward, size = fastest_forward(bench, network, side)
        limit = bench.race({"limit": forward}, 15)["limit"].scaled(sum(views) / size)
    yield Row(
        f"Default audit of ResNet-18, {count:,} JPEGs, with its scan and report",
        Timing((seconds,)),
        limit=limit,
        notes=f"as long as {seconds / one_pass.median:.2f} plain passes of {one_pass}; the model sees {sum(views):,} "
        "images, and the limit is scaled up to those; the rest is swaps, decoding, the scan and the report",
    )
