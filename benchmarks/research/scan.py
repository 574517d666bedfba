"""What `scan` flags on real sets, how often it cries wolf, and how well it finds near-copies."""

import argparse
import io
import logging
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

import skindeep
from benchmarks.research.common import data, print_table
from skindeep.core.options import Columns
from skindeep.data.imageset import open_data
from skindeep.scanning.reading import Viewer
from skindeep.scanning.sample import Sample, choose_rows, take_sample
from skindeep.scanning.survey import Survey

SEED = 101  # not used in development
SETS = ("leaves-lab-train", "leaves-field", "svhn-test-10k", "mnist-test")
Pairs = list[tuple[Image.Image, str]]


def load(name: str, count: int | None = None) -> Pairs:
    images = open_data(data(f"{name}.parquet")).limited(count, SEED)
    return [(Image.open(io.BytesIO(item.raw)), str(item.label)) for item in images]


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image: Image.Image, scale: float, resampling: int = Image.Resampling.BICUBIC) -> Image.Image:
    return image.resize((round(scale * image.width), round(scale * image.height)), resampling)


def cell(entry: dict) -> str:
    figure = f"{100 * entry['balanced_accuracy']['value']:.0f}"
    return f"**{figure}**" if entry["flagged"] else figure


def real_sets() -> None:
    rows = []
    for name in SETS:
        found = skindeep.scan(data(f"{name}.parquet"), seed=SEED).to_dict()
        rows.append([name, f"{100 * found['chance']:.0f}", *map(cell, found["cues"].values())])
    print_table(["Set (flags in bold)", "Chance", "File", "Border", "Color", "Spectrum"], rows)


def stored_otherwise() -> None:
    """Each class of the field's leaves in turn; the others stay as they are, JPEGs of 160 pixels."""
    changes = {"144 pixels": lambda image: jpeg(resized(image, 0.9), 90), "quality 70": lambda image: jpeg(image, 70)}
    pairs, rows = [(jpeg(image, 90), label) for image, label in load("leaves-field")], []
    classes = sorted({label for _, label in pairs})
    for title, change in changes.items():
        named = 0
        for odd in classes:
            found = skindeep.scan([(change(i) if label == odd else i, label) for i, label in pairs], seed=SEED)
            named += found.to_dict()["cues"]["file"]["flagged_classes"] == [odd]
        rows.append([title, f"{named} of {len(classes)}"])
    print_table(["One class stored at", "That class alone is flagged"], rows)


def shuffles(sample: Sample, size: int, runs: int) -> Iterator[Sample]:
    random = np.random.default_rng(SEED)
    for _ in range(runs):
        kept = random.permutation(len(sample.classes))[:size]
        present, classes = np.unique(random.permutation(sample.classes[kept]), return_inverse=True)
        yield Sample(
            [sample.class_names[number] for number in present],
            classes,
            [sample.facts[index] for index in kept],
            *(values[kept] for values in (sample.thumbnails, sample.details, sample.signatures)),
            {name: values[kept] for name, values in sample.groups.items()},
            None,
        )


def shuffled_labels() -> None:
    rows = []
    for name in SETS:
        images = open_data(data(f"{name}.parquet"))
        chosen, _ = choose_rows(images, SEED)
        columns = Columns(["site"] if images.has_column("site") else [])
        sample, row = take_sample(Viewer(replace(images, rows=chosen), chosen, name), columns, SEED), [name]
        for size, runs in ((2000, 25), (120, 50)):
            scans = (Survey(shuffled).result() for shuffled in shuffles(sample, size, runs))
            row.append(f"{sum(any(f.flagged for f in (s.cues | s.groups).values()) for s in scans)} of {runs}")
        rows.append(row)
    print_table(["Runs with any flag, labels shuffled", "Up to 2,000 images", "120 images"], rows)


def near_copies() -> None:
    random = np.random.default_rng(SEED)
    changes: dict[str, Callable[[Image.Image], Image.Image]] = {
        "halved": lambda image: resized(image, 0.5),
        "resized by 0.5 to 1.5": lambda image: resized(image, random.uniform(0.5, 1.5), int(random.choice([1, 2, 3]))),
        "JPEG 50": lambda image: jpeg(image, 50),
        "halved, then JPEG 50": lambda image: jpeg(resized(image, 0.5), 50),
    }
    rows = []
    for known, unseen in (
        ("leaves-lab-train", "leaves-lab-test"),
        ("svhn-train-15k", "svhn-test-10k"),
        ("mnist-train-10k", "mnist-test"),
    ):
        source = data(f"{known}.parquet")
        originals, pairs = open_data(source).limited(300, SEED).rows, load(known, 300)
        shifts = {title: [(change(image), label) for image, label in pairs] for title, change in changes.items()}
        found = skindeep.scan(source, val=data(f"{unseen}.parquet"), shifts=shifts, seed=SEED).to_dict()["sets"]
        right = [sum(originals[c["row"]] == c["original_row"] for c in found[title]["copies"]) for title in changes]
        others = f"{len(found['val']['copies'])} in {found['val']['images']:,}"
        rows.append([known, *(f"{count / len(pairs):.1%}" for count in right), others])
    print_table(["Copies traced to their original", *changes, "Pairs with the test set"], rows)


if __name__ == "__main__":
    parts = {"sets": real_sets, "stored": stored_otherwise, "shuffled": shuffled_labels, "copies": near_copies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    for part in parser.parse_args().only:
        parts[part]()
