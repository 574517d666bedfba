"""Reading JPEGs at 224 pixels, on one core and on more."""

import os
from collections.abc import Iterator

from torch.utils.data import DataLoader

from benchmarks.speed import inputs, plain
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader, decoding_threads

_SIDE, _BATCH = 224, 64


def loading(bench: Bench) -> Iterator[Row]:
    if not hasattr(os, "sched_setaffinity"):
        return
    count, cores = bench.pick(1000, 5000, 20), sorted(os.sched_getaffinity(0))
    folder = inputs.photos(bench.folder, count)
    rivals = {
        "ours": lambda: sum(1 for _ in Reader(open_data(folder), Preprocess((_SIDE, _SIDE))).batches(_BATCH, "", 2)),
        "plain": lambda: sum(1 for _ in DataLoader(plain.photos(folder, _SIDE), _BATCH)),
    }
    for allowed in dict.fromkeys((1, len(cores))):
        os.sched_setaffinity(0, cores[:allowed])  # threads that start from now on inherit it
        times = bench.race(rivals, 3, warm_ups=0)
        notes = f"{count / times['ours'].median:,.0f} photos a second, with {decoding_threads()} threads"
        yield Row(f"Loading {count:,} photos on {allowed} core(s)", times["ours"], times["plain"], notes=notes)
