"""Small generated sets, as lists of (image, label)."""

import io

import numpy as np
from PIL import Image, ImageDraw

from skindeep.core.options import Columns
from skindeep.data.imageset import open_data
from skindeep.scanning.survey import scan_cues


def scene(random, side=32):
    """Smooth blotches, which no other scene resembles."""
    return Image.fromarray(random.integers(30, 226, (6, 6, 3), np.uint8)).resize((side, side), Image.BICUBIC)


def scenes(sizes, change=None, seed=0, side=32):
    """`change(image, label, random)` returns each image as it is to be stored."""
    random = np.random.default_rng(seed)
    labels = [label for label, size in sizes.items() for _ in range(size)]
    return [((change or (lambda image, *_: image))(scene(random, side), label, random), label) for label in labels]


def stored(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return Image.open(file)


def product(image, label, random, backdrop=(255, 255, 255)):
    """The scene, cut to a shape that reaches other parts of the edge in each class."""
    shift = int(random.integers(-2, 3))
    ends = {"wide": (0, 16 + shift, 32, 16 - shift), "tall": (16 + shift, 0, 16, 32), "slanted": (shift, 0, 32, 32)}
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).line(ends[label], 255, 9)
    return Image.composite(image, Image.new("RGB", image.size, backdrop), mask)


def write_manifest(root, pairs, **columns):
    root.mkdir(parents=True, exist_ok=True)
    lines = [",".join(["path", "label", *columns])]
    for row, (image, label) in enumerate(pairs):
        image.save(root / f"{row}.png")
        lines.append(",".join([f"{row}.png", label, *(str(values[row]) for values in columns.values())]))
    (root / "list.csv").write_text("\n".join(lines))
    return str(root / "list.csv")


def cues_of(data, groups=(), subject=None):
    return scan_cues(open_data(data), Columns(groups, subject), 0)


def flags(found):
    return {name: entry.flagged_classes for name, entry in (found.cues | found.groups).items() if entry.status.flagged}
