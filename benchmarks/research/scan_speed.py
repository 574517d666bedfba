"""The time of `scan` beside plain decoding, and its time and memory as a set grows. It forks, so not on Windows."""

import io
import logging
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.research.common import data, print_table
from skindeep import scan
from skindeep.data.imageset import open_data

PHOTOS = 10_000
PACS = [f"pacs-112-{domain}" for domain in ("photo", "art", "cartoon", "sketch")]


def files_of(*names: str) -> list[tuple[bytes, str]]:
    return [(item.raw, str(item.label)) for name in names for item in open_data(data(f"{name}.parquet"))]


def encoded(pixels: np.ndarray, kind: str) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, quality=90)
    return file.getvalue()


def collages(count: int) -> list[tuple[bytes, str]]:
    """Four leaves each, which makes distinct photos of 320 pixels."""
    leaves = np.stack([Image.open(io.BytesIO(raw)) for raw, _ in files_of("leaves-lab-test")])
    picks = np.random.default_rng(count).integers(len(leaves), size=(count, 2, 2))
    return [(encoded(np.hstack(np.hstack(leaves[pick])), "JPEG"), str(n % 10)) for n, pick in enumerate(picks)]


def write_folder(root: Path, files: list[tuple[bytes, str]]) -> Path:
    for number, (raw, label) in enumerate(files):
        (root / label).mkdir(parents=True, exist_ok=True)
        (root / label / f"{number}.jpg").write_bytes(raw)
    return root


def write_blends(path: Path, count: int) -> Path:
    """Blends of two CIFAR images each, at 16 pixels."""
    tiles = np.stack([Image.open(io.BytesIO(raw)).reduce(2) for raw, _ in files_of("cifar10-test")[:2000]]) // 2
    picks = np.random.default_rng(count).integers(len(tiles), size=(count, 2))
    images = [b"P6 16 16 255\n" + (tiles[first] + tiles[second]).tobytes() for first, second in picks]
    pq.write_table(pa.table({"image": images, "label": np.arange(count) % 10}), path, row_group_size=1000)
    return path


def decode(root: Path) -> None:
    for path in root.glob("*/*.jpg"):
        with Image.open(path) as image:
            image.convert("RGB")


def _measure(work: Callable[[], object]) -> tuple[float, float, float]:
    before, wall, cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter(), time.process_time()
    work()
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return time.perf_counter() - wall, time.process_time() - cpu, grown / (1e6 if sys.platform == "darwin" else 1e3)


def measure(work: Callable[[], object]) -> tuple[float, float, float]:
    """Seconds, CPU seconds and megabytes added, in a process of its own that has done its imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measure, work).result()


def main(root: Path) -> None:
    rows, pacs = [], files_of(*PACS)
    for title, files, few in (
        ("PACS, 112 pixels", pacs, pacs[::100]),
        ("collages, 320 pixels", collages(PHOTOS), collages(100)),
    ):
        folder, val = write_folder(root / title, files), write_folder(root / f"{title} val", few)
        plain = measure(partial(decode, folder))
        scans = [measure(partial(scan, folder, val=v, out=root / f"{title} {v is None}")) for v in (None, val)]
        cells = [f"{wall:.1f} s ({wall / plain[0]:.2f}×; CPU {cpu / plain[1]:.2f}×)" for wall, cpu, _ in scans]
        rows.append([f"{len(files):,} of {title}", f"{plain[0]:.1f} s", *cells])
    print_table(["JPEG files", "Pillow decodes them", "`scan`", "`scan --val`"], rows)

    rows = []
    for count in (10_000, 40_000, 160_000):
        path, val = write_blends(root / f"{count}.parquet", count), write_blends(root / "few.parquet", count // 10)
        runs = [measure(partial(scan, path, val=v)) for v in (None, val)[: 1 + (count < 100_000)]]
        rows.append([f"{count:,}", *(f"{wall:.1f} s, {memory:.0f} MB" for wall, _, memory in runs), "–"][:3])
    print_table(["Images of 16 pixels, in Parquet", "`scan`", "`scan --val`, with a tenth as many"], rows)


if __name__ == "__main__":
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    with TemporaryDirectory() as folder:
        main(Path(folder))
