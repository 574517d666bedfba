"""Decoding an image set into batches, once each, with a record of what was read and what was skipped."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import InputError, require, some
from skindeep.core.messages import progress, warn
from skindeep.core.preprocess import Preprocess
from skindeep.data.decode import Decoded, decode
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.levels import Reach
from skindeep.data.sources.base import Item, Label

MAX_SKIPPED_SHARE = 0.1
# Smaller images spend their time in Python, where threads only get in each other's way.
_THREADS_FROM_BYTES = 8192


class Batch(NamedTuple):
    pixels: Tensor  # (N, C, H, W), channels-last; uint8, or float32 in [0, 1]
    digests: np.ndarray
    start: int  # how many readable images came before
    masks: Tensor | None = None  # (N, 1, H, W), bool; true on the object


def to_float(pixels: Tensor) -> Tensor:
    return pixels / 255 if pixels.dtype == torch.uint8 else pixels


def stack(images: list[np.ndarray]) -> Tensor:
    if len({image.dtype for image in images}) > 1:
        images = [image / np.float32(255) if image.dtype == np.uint8 else image for image in images]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def decoded_groups(
    groups: Iterable[list[Item]], preprocess: Preprocess, white: float | None, ahead: int
) -> Iterator[list[tuple[Item, Decoded | str]]]:
    """Decode on threads, `ahead` groups in advance. An unreadable image gives the reason in place of its pixels."""
    attempt = partial(_attempt, preprocess=preprocess, white=white)
    pending: deque[Iterator[tuple[Item, Decoded | str]]] = deque()
    pool = ThreadPoolExecutor(min(16, max(2, torch.get_num_threads())))
    try:
        for items in groups:
            run: Callable[..., Iterator[tuple[Item, Decoded | str]]] = pool.map if is_heavy(items[0]) else map
            pending.append(run(attempt, items))
            if len(pending) > ahead:
                yield list(pending.popleft())
        while pending:
            yield list(pending.popleft())
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(item: Item, preprocess: Preprocess, white: float | None) -> tuple[Item, Decoded | str]:
    try:
        return item, decode(item, preprocess, white)
    except Unreadable as error:
        return item, str(error)


def is_heavy(item: Item) -> bool:
    if isinstance(item.raw, Path):
        return item.raw.is_file() and item.raw.stat().st_size >= _THREADS_FROM_BYTES
    return isinstance(item.raw, bytes) and len(item.raw) >= _THREADS_FROM_BYTES


class Reader:
    """One pass over an image set. Its attributes describe the readable images so far."""

    def __init__(self, images: ImageSet, preprocess: Preprocess, with_masks: bool = False) -> None:
        self.images, self.preprocess = images, preprocess
        self._masks = images.masks if with_masks else None
        self.rows: list[int] = []
        self.names: list[str] = []
        self.labels: list[Label] = []
        self.digests: list[int] = []
        self.skipped: list[dict[str, str]] = []
        self.missing_classes: list[str] = []
        self.warnings = [warn(message) for message in images.source.warnings]

    def batches(self, size: int, title: str, ahead: int = 0) -> Iterator[Batch]:
        items, rows = iter(self.images), iter(self.images.rows.tolist())
        items = items if self._masks is None else self._masks.attach(items, self.images.rows)
        groups = iter(lambda: list(islice(items, size)), [])
        reach: Reach | None = None
        cropped_again = 0
        with progress(title, len(self.images)) as bar:
            for group in decoded_groups(groups, self.preprocess, self.images.white, ahead):
                start, pixels, masks = len(self.rows), [], []
                for (item, result), row in zip(group, rows, strict=False):
                    if isinstance(result, str):
                        self._skip(item.name, result)
                        continue
                    self.rows.append(row)
                    self.names.append(item.name)
                    self.labels.append(item.label)
                    self.digests.append(result.digest)
                    pixels.append(result.pixels)
                    masks += [] if result.mask is None else [result.mask]
                    reach = reach if result.reach is None else result.reach.widened(reach)
                    cropped_again += self.preprocess.crops_again(*result.size)
                if pixels:
                    objects = torch.from_numpy(np.stack(masks))[:, None] if masks else None
                    yield Batch(stack(pixels), np.array(self.digests[start:], np.int64), start, objects)
                bar.update(len(group))
        self._conclude(reach, cropped_again)

    def column(self, name: str) -> np.ndarray:
        return self._readable().column(name)

    def subjects(self, name: str) -> np.ndarray:
        return self._readable().subjects(name)

    def _readable(self) -> ImageSet:
        return replace(self.images, rows=np.array(self.rows, np.int64))

    def _skip(self, name: str, reason: str) -> None:
        self.skipped.append({"path": name, "reason": reason})
        if len(self.skipped) > MAX_SKIPPED_SHARE * len(self.images):
            raise InputError(
                f"More than {MAX_SKIPPED_SHARE:.0%} of {self.images.name} cannot be read, so any figure would mislead. "
                f"Repair or remove: {self._skipped_examples()}."
            )

    def _skipped_examples(self) -> str:
        return some((f"{entry['path']} ({entry['reason']})" for entry in self.skipped), 3)

    def _conclude(self, reach: Reach | None, cropped_again: int = 0) -> None:
        name, notes = self.images.name, []
        require(self.rows, f"{name} holds no readable image.")
        if self.skipped:
            notes.append(f"Skipped {len(self.skipped)} unreadable file(s) in {name}: {self._skipped_examples()}.")
        if reach is not None and (doubt := reach.doubt(name)):
            notes.append(doubt)
        if 2 * cropped_again > len(self.rows):
            height, width = self.preprocess.size
            size = height if height == width else f"{height}x{width}"
            notes.append(
                f"{cropped_again} of the {len(self.rows)} images of {name} already have the model's size, yet it "
                f"enlarges and crops them, so their edges are cut off. If they were cropped before, give --size {size}."
            )
        self.warnings += map(warn, notes)


def fingerprint(digests: Iterable[int], labels: Iterable[object]) -> str:
    return hashlib.sha256(np.fromiter(digests, np.int64).tobytes() + ascii(list(labels)).encode()).hexdigest()[:32]


def overlap_warning(trained: Iterable[int], tested: Iterable[int], name: str) -> list[str]:
    count = int(np.isin(np.fromiter(tested, np.int64), np.fromiter(trained, np.int64)).sum())
    message = f"{count} image(s) of {name} are also in the training data, so its accuracy is too high."
    return [warn(message)] if count else []


def shared_subjects_warning(trained: np.ndarray, tested: np.ndarray, name: str) -> list[str]:
    shared = tested[np.isin(tested, trained)]
    message = (
        f"{len(np.unique(shared))} subject(s) of {name} are also in the training data, with {len(shared)} of its "
        f"{len(tested)} images, so its accuracy is too high. Split the data by subject."
    )
    return [warn(message)] if len(shared) else []
