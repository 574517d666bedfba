"""How many planted copies are found, how many distinct images are taken for copies, and how `split` scales."""

import argparse
import io
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import skindeep
from benchmarks.research.common import data, print_table
from skindeep.copies import match, match_hashes, read_signatures, short_hashes, signature
from skindeep.data.imageset import open_data

SEED, PLANTED = 101, 200
SETS = {
    "MNIST": ("mnist-train-10k", "mnist-test"),
    "CIFAR-10": ("cifar10-train-20k", "cifar10-test"),
    "SVHN": ("svhn-train-15k", "svhn-test-10k"),
    "Leaves": ("leaves-lab-train", "leaves-lab-test"),
    "Pets": ("pets-train", "pets-test"),
    "Sketches": ("pacs-112-sketch", "pacs-112-sketch"),
}
Change = Callable[[Image.Image, np.random.Generator], Image.Image]


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def resized(image: Image.Image, scale: float, random: np.random.Generator) -> Image.Image:
    size = round(scale * image.width), round(scale * image.height)
    return image.resize(size, int(random.choice([1, 2, 3])))  # Lanczos, bilinear or bicubic


def turned(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.transpose(int(random.integers(7)))


CHANGES: dict[str, Change] = {
    "Mirrored or turned": turned,
    "Resized": lambda image, random: resized(image, random.uniform(0.5, 1.5), random),
    "JPEG 50": lambda image, _: jpeg(image, 50),
    "Turned, resized, JPEG 75": lambda image, random: jpeg(
        resized(turned(image, random), random.uniform(0.75, 1.5), random), 75
    ),
    "Halved, JPEG 50": lambda image, random: jpeg(resized(image, 0.5, random), 50),
}


def part(random: np.random.Generator, side: int = 256, play: int = 2, noise: float = 3, belt: int = 0) -> Image.Image:
    """A washer, up to `play` pixels off center. Half are scratched. `belt` is the contrast of a fixed, fine texture."""
    draw = ImageDraw.Draw(image := Image.new("L", (side, side), 50))
    middle = side // 2 + random.integers(-play, play + 1, 2)
    for radius, level in ((0.34, 190), (0.11, 50)):
        draw.ellipse([*(middle - round(radius * side)), *(middle + round(radius * side))], level)
    if random.random() < 0.5:
        angle = random.uniform(0, 2 * np.pi)
        start = middle + 0.22 * side * np.array([np.cos(angle), np.sin(angle)])
        draw.line([*start, *(start + side * random.uniform(0.03, 0.06, 2))], 60, max(1, side // 128))
    texture = np.kron(np.random.default_rng(0).normal(0, belt, (side // 4, side // 4)), np.ones((4, 4)))
    return Image.fromarray((image + texture + random.normal(0, noise, texture.shape)).clip(0, 255).astype(np.uint8))


PARTS: dict[str, Callable[[np.random.Generator], Image.Image]] = {
    "Washers": part,
    "Washers in one place, on a textured belt": lambda random: part(random, play=0, belt=15),
}
Case = tuple[str, list[bytes], list[bytes], dict[int, Image.Image]]  # known, others, and some of the known by index


def real_sets(seed: int) -> Iterator[Case]:
    for title, (train, test) in SETS.items():
        spans = ("#rows=:3000", "#rows=3000:") if train == test else ("", "")
        known, others = (open_data(data(f"{n}.parquet{span}")) for n, span in zip((train, test), spans, strict=True))
        sample = known.limited(PLANTED, seed)
        originals = {row: Image.open(io.BytesIO(item.raw)) for row, item in zip(sample.rows, sample, strict=True)}
        yield title, read_signatures(known).signatures, read_signatures(others).signatures, originals


def fixed_camera(seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)
    for title, draw in PARTS.items():
        images = [draw(random) for _ in range(300)]
        signatures = list(map(signature, images))
        yield title, signatures[:100], signatures[100:], dict(enumerate(images[:50]))


def measure(cases: Iterator[Case]) -> None:
    random, rows = np.random.default_rng(SEED), []
    for title, known, others, originals in cases:
        hashes, cells = short_hashes(known), [f"{title}, {len(known):,}"]
        for change in CHANGES.values():
            planted = [signature(change(image, random)) for image in originals.values()]
            found = zip(match(planted, known).nearest, originals, strict=True)
            traced = np.mean([nearest >= 0 and known[nearest] == known[row] for nearest, row in found])
            cells.append(f"{100 * traced:.0f} / {100 * (match_hashes(planted, hashes).nearest >= 0).mean():.0f}")
        false = [(each.nearest >= 0).sum() for each in (match(others, known), match_hashes(others, hashes))]
        rows.append([*cells, f"{false[0]} / {false[1]} of {len(others):,}"])
    print_table(["Known images", *CHANGES, "Others matched"], rows)


def scaling() -> None:
    """Noise, which is the hardest case for the search tree."""
    rows, random = [], np.random.default_rng(SEED)
    for count in (1_000, 10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            images, index = random.integers(0, 256, (count, 8, 8, 3), np.uint8), np.arange(count)
            np.savez(source := Path(folder, "set.npz"), images=images, labels=index % 10, patient=index // 3)
            start = time.process_time()
            skindeep.split(source, out=Path(folder, "out"), subject="patient")
            seconds = time.process_time() - start
        rows.append([f"{count:,}", f"{seconds:.1f}", f"{1000 * seconds / count:.2f}"])
    print_table(["Images", "CPU seconds", "Milliseconds an image"], rows)


if __name__ == "__main__":
    parts = {"real": lambda: measure(real_sets(SEED)), "parts": lambda: measure(fixed_camera(SEED))}
    parts |= {"scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    logging.getLogger("skindeep").setLevel(logging.ERROR)
    for name in parser.parse_args().only:
        parts[name]()
