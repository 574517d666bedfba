"""Seeded samples of a set's rows: an order in which they join one, or a mask in which every class has its share."""

import hashlib
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from skindeep.core.hardware import derive_seed
from skindeep.core.messages import progress
from skindeep.data.labels import Label
from skindeep.data.sources.base import Item, Raw

Column = Sequence[object] | np.ndarray
# With it, a sample holds every class if it can, and every class within each value of these columns.
Cover = Sequence[np.ndarray]
_LEAST_OF_A_CLASS = 5
_GLIMPSE_BYTES = 4096


def spread(count: int) -> np.ndarray:
    """Up to 200 positions, whose images settle a rule for a whole set."""
    return np.arange(0, count, 1 + count // 200)


def numbered(values: Column) -> np.ndarray:
    """A number from 0 for each value, in the order of their texts."""
    numbers = {name: number for number, name in enumerate(sorted({str(value) for value in values}))}
    return np.array([numbers[str(value)] for value in values])


def seeded_keys(contents: Iterable[int | bytes | str], seed: int) -> np.ndarray:
    """A random number for each image, from the seed and what stands for its content, such as its digest."""
    return np.array([derive_seed(seed, content) for content in contents], np.uint64)


def sample_order(keys: np.ndarray, labels: Column | None = None) -> np.ndarray:
    """Positions, of which any first part is a sample. With labels, each class in turn gives its lowest key."""
    order = np.argsort(keys, kind="stable")
    return order if labels is None else order[np.argsort(_turns(numbered(labels)[order]), kind="stable")]


def _turns(kinds: np.ndarray) -> np.ndarray:
    """For each position, how many of its kind come before it."""
    sizes, turns = np.bincount(kinds), np.empty(len(kinds), int)
    turns[np.argsort(kinds, kind="stable")] = np.arange(len(kinds)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return turns


def _first_of(
    order: np.ndarray, labels: Sequence[Label], count: int, random: np.random.Generator, cover: Cover | None
) -> np.ndarray:
    """Each class gives its first rows in `order`."""
    classes = numbered(labels)[order]
    sizes, turns = np.bincount(classes), _turns(classes)
    ranks = (turns + random.random(len(sizes))[classes]) / sizes[classes]
    if cover is not None:
        # Rare classes and cells go first, but take little of the sample, whose accuracy should be the set's.
        ranks -= turns < min(_LEAST_OF_A_CLASS, count // (10 * len(sizes)))
        for values in cover:
            groups = np.unique(values[order], return_inverse=True)[1]
            firsts = np.unique(groups * len(sizes) + classes, return_index=True)[1]
            ranks[firsts] -= 2 * len(firsts) <= count
        ranks[turns == 0] -= 2 + len(cover)
    chosen = np.zeros(len(order), bool)
    chosen[order[np.argsort(ranks, kind="stable")[:count]]] = True
    return chosen


def sample_by_position(labels: Sequence[Label], count: int, seed: int, cover: Cover | None = None) -> np.ndarray:
    random = np.random.default_rng(seed)
    return _first_of(random.permutation(len(labels)), labels, count, random, cover)


def _glimpse(raw: Raw) -> bytes:
    """Enough of an image to tell it from others: of a file, its length, start, middle and end."""
    try:
        if isinstance(raw, np.ndarray | Image.Image):
            return raw.tobytes()
        with raw.open("rb", buffering=0) if isinstance(raw, Path) else io.BytesIO(raw) as file:
            size = file.seek(0, io.SEEK_END)
            parts = [size.to_bytes(8)]
            for start in sorted({0, max(0, size - _GLIMPSE_BYTES) // 2, max(0, size - _GLIMPSE_BYTES)}):
                file.seek(start)
                parts.append(file.read(_GLIMPSE_BYTES))
            return b"".join(parts)
    except (OSError, ValueError):
        return b""  # the reader skips it, and says so


def _key(content: bytes) -> int:
    return int.from_bytes(hashlib.sha1(content, usedforsecurity=False).digest()[:8])


def content_keys(items: Iterable[Item], total: int, seed: int) -> tuple[np.ndarray, list[Label]]:
    """A random number for each image that depends on the seed and its content alone; and the labels."""
    keys, labels = np.empty(total, np.uint64), []
    with progress("Choosing a sample", total) as bar:
        for position, item in enumerate(items):
            keys[position] = _key(f"{seed} ".encode() + _glimpse(item.raw))
            labels.append(item.label)
            bar.update()
    # Each further copy of a file draws anew, or all would be taken together.
    order, copies = np.lexsort((numbered(labels), keys)), Counter[int]()
    for position in order[1:][keys[order[1:]] == keys[order[:-1]]].tolist():
        key = int(keys[position])
        copies[key] += 1
        keys[position] = _key(f"{key} {copies[key]}".encode())
    return keys, labels


def sample_by_content(items: Iterable[Item], total: int, count: int, seed: int, cover: Cover) -> np.ndarray:
    keys, labels = content_keys(items, total, seed)
    order = sample_order(keys)
    # Numbered as they turn up, so that renaming a class changes nothing.
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels[row] for row in order.tolist()))}
    return _first_of(order, [numbers[label] for label in labels], count, np.random.default_rng(seed), cover)
