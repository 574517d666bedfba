"""Generated data, made once for each size."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.demo.digits import generate_digits

_CANVAS, _WIDTH, _HEIGHT = 1024, 500, 375


@cache
def digits(root: Path, count: int, seed: int) -> Path:
    """Gray digits, stored as MNIST's are."""
    images, labels = generate_digits("white-on-black", count, seed)
    path = root / f"digits-{count}-{seed}.npz"
    np.savez(path, images=images[:, 2:-2, 2:-2, 0], labels=labels)
    return path


@cache
def photos(root: Path, count: int) -> Path:
    """Ten class folders of JPEGs, with the size and the 1/f spectrum of a typical ImageNet photo."""
    random, folder = np.random.default_rng(0), root / f"photos-{count}"
    cycles = np.hypot(np.fft.fftfreq(_CANVAS)[:, None], np.fft.rfftfreq(_CANVAS)).clip(min=2 / _CANVAS)
    planes = np.fft.irfft2(np.fft.rfft2(random.standard_normal((4, _CANVAS, _CANVAS))) / cycles)
    planes = planes[:1] + 0.4 * planes[1:]
    canvas = Image.fromarray((128 + 55 * planes / planes.std()).clip(0, 255).astype(np.uint8).transpose(1, 2, 0))
    corners = random.integers((_CANVAS - _WIDTH, _CANVAS - _HEIGHT), size=(count, 2)).tolist()

    def write(index: int) -> None:
        (left, top), path = corners[index], folder / str(index % 10) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        canvas.crop((left, top, left + _WIDTH, top + _HEIGHT)).save(path, quality=92)

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    return folder


def thumbnails(root: Path, count: int, classes: int, side: int) -> Path:
    """Small JPEGs of colored blotches, in folders named by number."""
    random, folder = np.random.default_rng(0), root / f"thumbnails-{count}-{classes}"
    for index in range(count):
        (folder / str(index % classes)).mkdir(parents=True, exist_ok=True)
        blotches = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
        blotches.resize((side, side)).save(folder / str(index % classes) / f"{index}.jpg")
    return folder
