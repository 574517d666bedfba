"""A small labelled set, and a model that reads it without training: the class is the third with the dark ink."""

import io

import numpy as np
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader, to_float

CLASSES = ["owl", "cat", "dog"]  # not in sorted order
SIZE = (8, 12)


def pictures(per_class=4, classes=CLASSES, seed=0):
    """Pairs of (gray uint8 pixels, class name), sorted by output."""
    random, pairs = np.random.default_rng(seed), []
    for index, name in enumerate(classes):
        for _ in range(per_class):
            pixels = random.integers(180, 256, SIZE, np.uint8)
            pixels[:, 4 * index : 4 * index + 4] -= 170
            pairs.append((pixels, name))
    return pairs


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, kind, **options)
    return file.getvalue()


def write_folder(root, pairs=None, write=encode, suffix=".png"):
    for number, (pixels, name) in enumerate(pairs or pictures()):
        (root / name).mkdir(parents=True, exist_ok=True)
        (root / name / f"{number:03}{suffix}").write_bytes(write(pixels))
    return root


def ink_finder(channels=3):
    model = nn.Sequential(
        nn.Conv2d(channels, 1, 1, bias=False), nn.AdaptiveAvgPool2d((1, 3)), nn.Flatten(), nn.Linear(3, 3)
    )
    with torch.no_grad():
        model[0].weight.fill_(1 / channels)
        model[3].weight.copy_(-10 * torch.eye(3))
        model[3].bias.zero_()
    return model


def read(data, size=SIZE, channels=3):
    """All pixels, as (N, H, W, C) from 0 to 255, and the reader that has gone through them."""
    reader = Reader(open_data(data), Preprocess(size, channels))
    pixels = torch.cat([to_float(batch.pixels) for batch in reader.batches(5, "")])
    return pixels.permute(0, 2, 3, 1).numpy() * 255, reader


def contents(data):
    """Each image with its label, whatever the order and the container."""
    pixels, reader = read(data)
    return sorted(zip(map(str, reader.labels), (p.round().astype(np.uint8).tobytes() for p in pixels), strict=True))


def expected(pairs=None):
    return sorted((str(name), np.dstack([pixels] * 3).tobytes()) for pixels, name in pairs or pictures())


def audit(model, data, **options):
    return skindeep.audit(model, data, **{"probes": [], "device": "cpu"} | options).to_dict()


def accuracy(model, data, **options):
    return audit(model, data, **options)["clean"]["accuracy"]
