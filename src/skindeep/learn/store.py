"""Training images, ready to be fetched in any order: on the device if they are few, or else decoded anew."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor

from skindeep.copies import signature
from skindeep.core.errors import RunError
from skindeep.core.hardware import seeded, to_device
from skindeep.core.messages import progress
from skindeep.core.preprocess import Preprocess
from skindeep.cues.mark import mark_masks
from skindeep.cues.sight import FITTED_ON, Sight
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader, decoded_groups, fingerprint, stack, to_float
from skindeep.data.sources.base import Item
from skindeep.measure.sample import random_order
from skindeep.models.teacher import Teacher

HOLD_BYTES = 2 << 30  # of the host's memory
_OF_FREE_GPU_MEMORY = 0.4  # the rest is for the network
_INDICES_AHEAD = 1 << 16
Fetched = tuple[Tensor, Tensor, Tensor]  # pixels, labels and indices, on the device


class DataRecord(TypedDict):
    source: str
    images: int
    skipped: list[dict[str, str]]
    fingerprint: str
    masks: NotRequired[str]  # a fingerprint too


class Store:
    """Reads everything once when made, to find unreadable images and to take a fingerprint."""

    def __init__(
        self, parts: Sequence[ImageSet], preprocess: Preprocess, device: torch.device, with_masks: bool = False
    ) -> None:
        self.preprocess, self.device = preprocess, device
        self.readers = [Reader(part, preprocess, with_masks, sign=signature) for part in parts]
        total, filled = sum(map(len, parts)), 0
        held: Tensor | None = None
        fits, masks, room = True, [], room_on(device)
        with seeded(0):  # a Dataset may draw random numbers as it is read
            for batch in (batch for reader in self.readers for batch in reader.batches(64, "Reading", ahead=1)):
                pixels = batch.pixels.permute(0, 2, 3, 1)
                masks += [] if batch.masks is None else [np.packbits(batch.masks.numpy(), axis=-1)]
                fits = fits and total * math.prod(preprocess.shape) * pixels.element_size() <= room
                if not fits:
                    held = None
                    continue
                held = pixels.new_empty(total, *pixels.shape[1:], device=device) if held is None else held
                if held.dtype != pixels.dtype:
                    held, pixels = to_float(held), to_float(pixels)
                held[filled : filled + len(pixels)] = to_device(pixels, device)
                filled += len(pixels)
        self.held = None if held is None else held[:filled]
        self._masks = {"objects": np.concatenate(masks)} if masks else {}
        self.labels = [label for reader in self.readers for label in reader.labels]
        self.digests = [digest for reader in self.readers for digest in reader.digests]
        self.signatures = [one for reader in self.readers for one in reader.signatures]
        self.warnings = [warning for reader in self.readers for warning in reader.warnings]
        self.truth = torch.zeros(len(self), dtype=torch.long, device=device)  # set once the model's classes are known
        if self.held is None:
            sources = [reader.images.source.seekable(np.array(reader.rows)) for reader in self.readers]
            self._places = [
                (source, row) for source, reader in zip(sources, self.readers, strict=True) for row in reader.rows
            ]

    def __len__(self) -> int:
        return len(self.labels)

    def subjects(self, column: str) -> np.ndarray:
        return np.concatenate([reader.subjects(column) for reader in self.readers])

    def describe(self) -> DataRecord:
        record = DataRecord(
            source=" + ".join(reader.images.name for reader in self.readers),
            images=len(self),
            skipped=[entry for reader in self.readers for entry in reader.skipped],
            fingerprint=fingerprint(self.digests, self.labels),
        )
        if "objects" in self._masks:
            record["masks"] = hashlib.sha256(self._masks["objects"].data).hexdigest()[:32]
        return record

    def find_marks(self, teacher: Teacher) -> None:
        """`truth` must be set."""
        if "marks" in self._masks:
            return
        order, masks, sight = random_order(np.array(self.digests), 0), list[np.ndarray](), None
        with progress("Looking for marks", len(self)) as bar:
            for pixels, truth, _ in self.fetch(np.array_split(order, range(FITTED_ON, len(order), FITTED_ON))):
                sight = sight or Sight(teacher, pixels, truth.cpu().numpy())
                masks.append(np.packbits(mark_masks(sight, pixels).numpy(), axis=-1))
                bar.update(len(pixels))
        self._masks["marks"] = np.concatenate(masks)[np.argsort(order)]

    def masks(self, indices: Tensor, region: str = "objects") -> Tensor | None:
        """(N, 1, H, W), true on the region."""
        if region not in self._masks:
            return None
        bits = self._masks[region][indices.cpu().numpy() % len(self)]
        return torch.from_numpy(np.unpackbits(bits, -1, self.preprocess.size[1])).to(self.device, torch.bool)

    def fetch(self, requests: Iterable[np.ndarray]) -> Iterator[Fetched]:
        """An index past the end wraps around, which lets a caller number several variants of each image."""
        requests = iter(requests)
        for first in requests:
            # One copy to the device serves many steps.
            block = [first, *islice(requests, min(63, _INDICES_AHEAD // len(first)))]
            on_device = to_device(torch.from_numpy(np.concatenate(block)), self.device).split([len(b) for b in block])
            decoded = self._decode(block) if self.held is None else iter(())
            for indices in on_device:
                rows = indices % len(self)
                pixels = next(decoded) if self.held is None else self.held.index_select(0, rows).permute(0, 3, 1, 2)
                yield pixels, self.truth.index_select(0, rows), indices

    def _decode(self, block: list[np.ndarray]) -> Iterator[Tensor]:
        def read(indices: np.ndarray) -> list[Item]:
            with seeded(0):
                return [source.read(row) for source, row in (self._places[i % len(self)] for i in indices.tolist())]

        levels, ahead = self.readers[0].images.levels, 0 if self.device.type == "cpu" else 2
        for group in decoded_groups(map(read, block), self.preprocess, levels, ahead):
            pixels = []
            for item, result in group:
                if isinstance(result, str):
                    raise RunError(f"{item.name} became unreadable during the run ({result}). Restore it, and resume.")
                pixels.append(result.pixels)
            yield to_device(stack(pixels), self.device)


def room_on(device: torch.device) -> float:
    """The bytes that decoded images may take there."""
    return _OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else HOLD_BYTES
