"""A bounded random sample of a stream of images, for the probes that need many passes or a second image."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.core.hardware import derive_seed, to_device
from skindeep.data.reader import Batch, stack, to_float


@dataclass(frozen=True)
class Sample:
    """In random order, so that any first part is a random sample too."""

    pixels: Tensor
    truth: np.ndarray
    device: torch.device
    seed: int
    masks: Tensor | None = None  # true on the object

    def __len__(self) -> int:
        return len(self.truth)

    def images(self, positions: np.ndarray) -> Tensor:
        return to_float(to_device(self.pixels[positions], self.device))

    def first(self, count: int) -> "Sample":
        masks = None if self.masks is None else self.masks[:count]
        return replace(self, pixels=self.pixels[:count], truth=self.truth[:count], masks=masks)


class Trial(NamedTuple):
    """One condition on some images of the sample. `render` takes a slice of `positions`."""

    condition: str
    positions: np.ndarray
    render: Callable[[slice], Tensor]
    donors: np.ndarray | None = None
    shown: bool = True  # in the report's gallery
    keeps_probabilities: bool = False  # of every class, which AUROC needs


class Reservoir:
    """Chooses by content and seed, so that audits of the same images share their sample whatever the order."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self._heap: list[tuple[int, int, np.ndarray, Tensor | None]] = []

    def offer(self, batch: Batch) -> None:
        for index, digest in enumerate(batch.digests.tolist()):
            key = derive_seed(self.seed, digest), batch.start + index
            if len(self._heap) < self.size or key > self._heap[0][:2]:
                push = heapq.heappush if len(self._heap) < self.size else heapq.heapreplace
                mask = None if batch.masks is None else batch.masks[index].clone()
                push(self._heap, (*key, batch.pixels[index].permute(1, 2, 0).numpy().copy(), mask))

    def take(self, truth: np.ndarray, device: torch.device) -> tuple[np.ndarray, Sample]:
        """The rows of the sample in the set, and the sample."""
        _, rows, pixels, masks = zip(*sorted(self._heap, key=lambda entry: entry[:2], reverse=True), strict=True)
        self._heap = []
        stacked = None if masks[0] is None else torch.stack(masks)
        return np.array(rows), Sample(stack(list(pixels)), truth[list(rows)], device, self.seed, stacked)
