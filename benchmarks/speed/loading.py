"""Reading JPEGs at 224 pixels, on one core and on all."""

import os
from collections.abc import Iterator

import torch

from benchmarks.speed import inputs
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader, decoding_threads


def loading(bench: Bench) -> Iterator[Row]:
    if not hasattr(os, "sched_setaffinity"):
        return
    count, cores, threads = bench.pick(1000, 5000, 20), sorted(os.sched_getaffinity(0)), torch.get_num_threads()
    folder = inputs.photos(bench.folder, count)

    def read() -> int:
        return sum(1 for _ in Reader(open_data(folder), Preprocess((224, 224))).batches(64, "Loading", 2))

    torch.set_num_threads(1)  # as under torchrun
    for allowed in dict.fromkeys((1, len(cores))):
        os.sched_setaffinity(0, cores[:allowed])  # threads that start from now on inherit it
        taken = bench.race({"ours": read}, 3, warm_ups=0)["ours"]
        notes = f"{count / taken.median:,.0f} photos a second, with {decoding_threads()} threads"
        yield Row(f"Loading {count:,} photos on {allowed} core(s)", taken, notes=notes)
    torch.set_num_threads(threads)
