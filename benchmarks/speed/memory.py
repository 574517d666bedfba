"""Peak memory of a default audit, report included, for ten times the images. Each runs in a process of its own."""

import logging
import multiprocessing
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from torch import nn

import skindeep
from benchmarks.speed import inputs
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench, Timing

_SIDE = 32


def peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def _measure(data: Path, classes: int, out: Path) -> tuple[float, float]:
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    network = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, classes))
    started = time.perf_counter()
    skindeep.audit(network, data, out=out, device="cpu")
    return time.perf_counter() - started, peak_mebibytes()


def many_classes(bench: Bench) -> Iterator[Row]:
    few = bench.pick(2000, 2000, 20)
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for classes in (100, 1000):  # the most whose probabilities are stored, and ImageNet's
            peaks = []
            for count in (few, 10 * few):
                data = inputs.thumbnails(bench.folder, count, classes, _SIDE)
                seconds, peak = pool.submit(_measure, data, classes, data.with_suffix(".audit")).result()
                peaks.append(peak)
                yield Row(
                    f"Default audit of a tiny model, {count:,} JPEGs at {_SIDE}², {classes:,} classes",
                    Timing((seconds,)),
                    notes=f"peak memory {peak:,.0f} MiB" + (f": {peak / peaks[0]:.2f}×" if count > few else ""),
                )
