"""Decoding an image set into batches, once each, with a record of what was read and what was skipped."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require, some
from skindeep.core.messages import progress, warn
from skindeep.core.preprocess import Levels, Preprocess
from skindeep.data.decode import Decoded, Shown, Sign, decode, shown
from skindeep.data.files import Unreadable
from skindeep.data.imageset import ImageSet
from skindeep.data.levels import Reach
from skindeep.data.sources.base import Item, Label
from skindeep.data.subjects import note_files

T = TypeVar("T")
MAX_SKIPPED_SHARE = 0.1
# Smaller images spend their time in Python, where threads only get in each other's way.
_THREADS_FROM_BYTES = 8192
_MOST_THREADS = 32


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


def decoding_threads() -> int:
    """This process's share of the cores. Not torch's count, which torchrun sets to 1."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(_MOST_THREADS, max(2, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def _in_groups(
    work: Callable[[Item], T], groups: Iterable[list[Item]], ahead: int
) -> Iterator[list[tuple[Item, T | str]]]:
    """Work on threads, `ahead` groups in advance. An unreadable image gives the reason in place of a result."""

    def attempt(item: Item) -> tuple[Item, T | str]:
        try:
            return item, work(item)
        except Unreadable as error:
            return item, str(error)

    pending: deque[Iterator[tuple[Item, T | str]]] = deque()
    pool = ThreadPoolExecutor(decoding_threads())
    try:
        for items in groups:
            pending.append(pool.map(attempt, items) if _is_heavy(items[0]) else map(attempt, items))
            if len(pending) > ahead:
                yield list(pending.popleft())
        yield from map(list, pending)
    finally:
        pool.shutdown(cancel_futures=True)


def decoded_groups(
    groups: Iterable[list[Item]], preprocess: Preprocess, levels: Levels | None, ahead: int
) -> Iterator[list[tuple[Item, Decoded | str]]]:
    """For images that were read before, so without their digests."""
    return _in_groups(lambda item: decode(item, preprocess, levels, hashed=False), groups, ahead)


def _is_heavy(item: Item) -> bool:
    if isinstance(item.raw, Path):
        return item.raw.is_file() and item.raw.stat().st_size >= _THREADS_FROM_BYTES
    return isinstance(item.raw, bytes) and len(item.raw) >= _THREADS_FROM_BYTES


class Reader:
    """One pass over an image set. Its attributes describe the readable images so far."""

    def __init__(
        self, images: ImageSet, preprocess: Preprocess | None = None, with_masks: bool = False, sign: Sign | None = None
    ) -> None:
        self.preprocess, self._sign = preprocess or Preprocess(), sign
        self.images = images.on_scale(self.preprocess.levels)
        self._masks = images.masks if with_masks else None
        self.rows: list[int] = []
        self.names: list[str] = []
        self.labels: list[Label] = []
        self.digests: list[int] = []
        self.signatures: list[bytes] = []  # only with `sign`
        self.skipped: list[dict[str, str]] = []
        self.missing_classes: list[str] = []  # the set has them, but no image of theirs was read
        self.warnings = [warn(message) for message in images.source.warnings]
        self._classes = set(images.unsampled_classes)

    def batches(self, size: int, title: str, ahead: int = 0) -> Iterator[Batch]:
        work = partial(decode, preprocess=self.preprocess, levels=self.images.levels, sign=self._sign)
        cropped_again = 0
        for group in self._pass(work, lambda decoded: decoded.reach, size, title, ahead):
            start, digests = len(self.digests), [decoded.digest for decoded in group]
            self.digests += digests
            self.signatures += [decoded.signature for decoded in group if decoded.signature is not None]
            cropped_again += sum(self.preprocess.crops_again(*decoded.size) for decoded in group)
            masks = [decoded.mask for decoded in group if decoded.mask is not None]
            objects = torch.from_numpy(np.stack(masks))[:, None] if masks else None
            yield Batch(stack([decoded.pixels for decoded in group]), np.array(digests, np.int64), start, objects)
        if 2 * cropped_again > len(self.rows):
            side = "x".join(map(str, dict.fromkeys(self.preprocess.size)))
            self._warn(
                f"{cropped_again} of the {len(self.rows)} images of {self.images.name} already have the model's size, "
                f"yet it enlarges and crops them, so their edges are cut off. If they were cropped before, give --size "
                f"{side}."
            )

    def each(self, function: Callable[[Item, Shown], T], title: str) -> Iterator[tuple[int, T]]:
        """A pass without a model: the row of each readable image, and what `function` makes of it on a thread."""
        levels = self.images.levels

        def work(item: Item) -> tuple[T, Reach | None]:
            whole = shown(item, levels)
            return function(item, whole), whole.reach

        for group in self._pass(work, lambda pair: pair[1], 64, title, 0):
            yield from zip(self.rows[-len(group) :], (result for result, _ in group), strict=True)

    def column(self, name: str) -> np.ndarray:
        # Spelled as in the whole set, whichever images are unreadable.
        return self.images.column(name)[np.searchsorted(self.images.rows, self.rows)]

    def subjects(self, name: str) -> np.ndarray:
        return replace(self.images, rows=np.array(self.rows, np.int64)).subjects(name)

    def _pass(
        self, work: Callable[[Item], T], reach_of: Callable[[T], Reach | None], size: int, title: str, ahead: int
    ) -> Iterator[list[T]]:
        items, rows, reach = iter(self.images), iter(self.images.rows.tolist()), None
        items = items if self._masks is None else self._masks.attach(items, self.images.rows)
        with progress(title, len(self.images)) as bar:
            for group in _in_groups(work, iter(lambda: list(islice(items, size)), []), ahead):
                results = []
                for (item, result), row in zip(group, rows, strict=False):
                    if isinstance(result, str):
                        self._skip(item, result)
                        continue
                    self.rows.append(row)
                    self.names.append(item.name)
                    self.labels.append(item.label)
                    results.append(result)
                    reach = own.widened(reach) if (own := reach_of(result)) else reach
                if results:
                    yield results
                bar.update(len(group))
        self._conclude(reach)

    def _warn(self, message: str) -> None:
        self.warnings.append(warn(message))

    def _skipped_examples(self) -> str:
        return some(f"{entry['path']} ({entry['reason']})" for entry in self.skipped[:3])

    def _skip(self, item: Item, reason: str) -> None:
        self._classes.add(item.label)
        self.skipped.append({"path": item.name, "reason": reason})
        require(
            len(self.skipped) <= MAX_SKIPPED_SHARE * len(self.images),
            f"More than {MAX_SKIPPED_SHARE:.0%} of {self.images.name} cannot be read, so any figure would mislead. "
            f"Repair or remove: {self._skipped_examples()}.",
        )

    def _conclude(self, reach: Reach | None) -> None:
        name = self.images.name
        require(self.rows, f"{name} holds no readable image.")
        note_files(self.images, self.rows, self.names, [entry["path"] for entry in self.skipped])
        if self.skipped:
            self._warn(f"Skipped {len(self.skipped)} unreadable file(s) in {name}: {self._skipped_examples()}.")
        self.missing_classes = sorted(map(str, self._classes - {"", *self.labels}))
        if self.missing_classes:
            cause = "Raise --limit." if self.images.unsampled_classes else "Repair their files."
            self._warn(f"No image was read of these classes of {name}: {some(self.missing_classes)}. {cause}")
        if reach is not None and (warning := reach.warning(name)):
            self._warn(warning)
        elif reach and self.preprocess.levels is None and (note := _depth_note(name, self.images.levels)):
            self._warn(note)


def _depth_note(name: str, levels: Levels | None) -> str | None:
    if levels is None or levels.stored != "deep" or levels.white - levels.black >= 65535:
        return None
    black = f"#min={levels.black:g}" if levels.black else ""
    return (
        f"The images of {name} use fewer than 16 bits, so they are read as with {black}#max={levels.white:g}. For a "
        "model that was trained on another scale, add its own to the data's path."
    )


def fingerprint(digests: Iterable[int], labels: Iterable[object]) -> str:
    return hashlib.sha256(np.fromiter(digests, np.int64).tobytes() + ascii(list(labels)).encode()).hexdigest()[:32]
