"""What the experiments share: the data, and jobs whose results are kept so that a stopped experiment resumes."""

import argparse
import json
import multiprocessing
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

from skindeep.core.folders import write_json
from skindeep.core.hardware import keep_freed_memory

SEEDS = (0, 1, 2)
Job = tuple[Any, ...]


def data(name: str) -> str:
    return str(Path(os.environ["SKINDEEP_DATA"]) / name)


def _run(function: Callable[..., Any], job: Job, path: Path) -> None:
    keep_freed_memory()  # as the command line does
    write_json(path, function(*job))


def run_jobs(function: Callable[..., Any], jobs: Sequence[Job]) -> dict[Job, Any]:
    """Run the jobs that the command line asks for, and return every result in its folder."""
    parser = argparse.ArgumentParser()
    parser.add_argument("out", type=Path, help="a folder for the result of each job")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="of the jobs' file names")
    parser.add_argument("--workers", type=int, default=1, help="more than one pays on a GPU")
    arguments = parser.parse_args()
    paths = {job: arguments.out / f"{'-'.join(map(str, job))}.json" for job in jobs}
    wanted = {
        job: path
        for job, path in paths.items()
        if not path.exists() and any(fnmatch(path.stem, pattern) for pattern in arguments.only)
    }
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(_run, function), wanted, wanted.values()))
    return {job: json.loads(path.read_text()) for job, path in paths.items() if path.exists()}


def over_seeds(results: dict[Job, Any]) -> dict[Job, list[Any]]:
    """Group jobs that differ only in their last part, the seed."""
    groups: dict[Job, list[Any]] = {}
    for job, result in results.items():
        groups.setdefault(job[:-1], []).append(result)
    return groups


def percent(shares: Iterable[float]) -> str:
    """The mean and, in brackets, the standard deviation."""
    values = [100 * share for share in shares]
    return f"{statistics.mean(values):.1f}" + (f" ({statistics.stdev(values):.1f})" if len(values) > 1 else "")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
