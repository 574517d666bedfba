"""What `scan` flags on real sets, how often it flags by chance, and how often an honest set passes."""

import argparse
import io
import logging
from collections.abc import Iterator

import numpy as np
from PIL import Image

from benchmarks.research.common import data, print_table
from skindeep.core.options import Columns
from skindeep.cues import CUES
from skindeep.data.imageset import open_data
from skindeep.scanning.results import CueFinding
from skindeep.scanning.sample import ScanSample, rank, read_sample
from skindeep.scanning.survey import Trials, scan_cues

SEED = 101  # not used in development
SETS = ("leaves-lab-train", "leaves-field", "svhn-test-10k", "mnist-test")
TESTED = {name: CUES[name] for name in ("file", "border", "color", "spectrum")}
Pairs = list[tuple[Image.Image, str]]


def load(name: str) -> Pairs:
    images = open_data(data(f"{name}.parquet"))
    return [(Image.open(io.BytesIO(item.raw)), str(item.label)) for item in images]


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image: Image.Image, scale: float) -> Image.Image:
    return image.resize((round(scale * image.width), round(scale * image.height)), Image.Resampling.BICUBIC)


def cell(cue: CueFinding) -> str:
    figure = f"{100 * cue.balanced_accuracy.value:.0f}"
    return {True: f"**{figure}**", False: figure, None: f"{figure}?"}[cue.status.flagged]


def real_sets() -> None:
    rows = []
    for name in (*SETS, "cifar10-test", "pacs-112-photo"):
        found = scan_cues(open_data(data(f"{name}.parquet")), Columns(), SEED, cues=TESTED)
        rows.append([name, f"{100 * found.chance:.0f}", *map(cell, found.cues.values())])
    print_table(["Set (flags in bold)", "Chance", *found.cues], rows)


def stored_otherwise() -> None:
    """Each class of the field's leaves in turn; the others stay as they are, JPEGs of 160 pixels."""
    changes = {"144 pixels": lambda image: jpeg(resized(image, 0.9), 90), "quality 70": lambda image: jpeg(image, 70)}
    pairs, rows = [(jpeg(image, 90), label) for image, label in load("leaves-field")], []
    classes = sorted({label for _, label in pairs})
    for title, change in changes.items():
        named = 0
        for odd in classes:
            images = open_data([(change(image) if label == odd else image, label) for image, label in pairs])
            sample, _ = read_sample(rank(images, SEED), len(images), Columns())
            named += Trials(sample, cues=TESTED).cues["file"].finding.flagged_classes == [odd]
        rows.append([title, f"{named} of {len(classes)}"])
    print_table(["One class stored at", "That class alone is flagged"], rows)


def draws(sample: ScanSample, size: int, runs: int, shuffle: bool) -> Iterator[list[bool | None]]:
    """The flags of scans of random parts of the sample."""
    random = np.random.default_rng(SEED)
    for _ in range(runs):
        kept = random.permutation(len(sample.classes))[:size]
        labels = random.permutation(sample.classes[kept]) if shuffle else sample.classes[kept]
        present, classes = np.unique(labels, return_inverse=True)
        names, signatures = [sample.class_names[n] for n in present], [sample.signatures[n] for n in kept]
        found = Trials(ScanSample(names, classes, sample.views[kept], signatures, None), cues=TESTED).result()
        yield [cue.status.flagged for cue in (found.cues | found.groups).values()]


def by_chance(runs: int = 20) -> None:
    rows = []
    for name in (*SETS, "cifar10-test"):
        images = open_data(data(f"{name}.parquet"))
        sample, _ = read_sample(rank(images, SEED), 2000, Columns(["site"] if images.has_column("site") else []))
        flagged = [sum(any(flags) for flags in draws(sample, size, runs, shuffle=True)) for size in (120, 500)]
        clear = sum(set(flags) == {False} for flags in draws(sample, 300, runs, shuffle=False))
        rows.append([name, *(f"{count} of {runs}" for count in (*flagged, clear))])
    print_table(["Set", "Any flag, 120 shuffled", "Any flag, 500 shuffled", "All clear, 300 with true labels"], rows)


if __name__ == "__main__":
    parts = {"sets": real_sets, "stored": stored_otherwise, "chance": by_chance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    for part in parser.parse_args().only:
        parts[part]()
