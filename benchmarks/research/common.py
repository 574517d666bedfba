"""What the experiments share: the data, and jobs whose results are kept so that a stopped experiment resumes."""

import argparse
import json
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from skindeep.core.folders import write_json

SEEDS = (0, 1, 2)


def data(name: str) -> str:
    return str(Path(os.environ["SKINDEEP_DATA"]) / name)


def _kept(function: Callable[..., Any], folder: Path, job: tuple[Any, ...]) -> Any:
    path = folder / f"{'-'.join(map(str, job))}.json"
    if not path.exists():
        write_json(path, function(*job))
    return json.loads(path.read_text())


def run_jobs(function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> dict[tuple[Any, ...], Any]:
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path, help="a folder for the result of each job")
    parser.add_argument("--workers", type=int, default=1, help="more than one pays on a GPU")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
        return dict(zip(jobs, pool.map(partial(_kept, function, arguments.out), jobs), strict=True))


def percent(shares: Iterable[float]) -> str:
    """The mean and, in brackets, the standard deviation."""
    values = [100 * share for share in shares]
    return f"{statistics.mean(values):.1f} ({statistics.stdev(values):.1f})"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
