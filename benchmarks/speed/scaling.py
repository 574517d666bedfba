"""Time and peak memory for ten times the images, each audit in a process of its own."""

import logging
import multiprocessing
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import nn

from benchmarks.speed import inputs
from benchmarks.speed.memory import peak_mebibytes
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench, Timing
from skindeep.core.hardware import keep_freed_memory
from skindeep.workflows.audit import audit


def _measure(folder: Path, device: torch.device) -> tuple[float, float]:
    """Seconds, after the imports, and the peak resident memory in MiB."""
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    keep_freed_memory()  # as the command line does
    # So small a model that it hides nothing of what the audit itself needs.
    network = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 10))
    started = time.perf_counter()
    audit(network, folder, probes=["radial", "random"], size=224, device=device)
    return time.perf_counter() - started, peak_mebibytes()


def ten_times(bench: Bench) -> Iterator[Row]:
    few = bench.pick(200, 200, 3)
    runs: dict[int, list[tuple[float, float]]] = {few: [], 10 * few: []}
    # A process started straight from this one would inherit its peak.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as pool:
        for count in [*runs] * bench.pick(3, 3, 1):
            runs[count].append(pool.submit(_measure, inputs.photos(bench.folder, count), bench.device).result())
    times = {count: Timing(tuple(seconds for seconds, _ in found)) for count, found in runs.items()}
    peaks = {count: statistics.median(peak for _, peak in found) for count, found in runs.items()}
    growth = (
        f": {times[10 * few].median / times[few].median:.1f}× the time, {peaks[10 * few] / peaks[few]:.2f}× the memory"
    )
    for count in runs:
        yield Row(
            f"Audit of a tiny model, {count:,} JPEGs at 224², three conditions",
            times[count],
            notes=f"peak memory {peaks[count]:,.0f} MiB{growth if count > few else ''}",
        )
