"""A bounded random sample of a stream of images, for the probes that need many passes or a second image."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.core.arrays import reorder_in_place
from skindeep.core.hardware import to_device
from skindeep.cues.base import Swap
from skindeep.cues.sight import Sight
from skindeep.data.reader import Batch, to_float
from skindeep.data.sampling import sample_order, seeded_keys


@dataclass(frozen=True)
class Sample:
    """In random order, so that any first part is a random sample too."""

    pixels: Tensor
    truth: np.ndarray
    device: torch.device
    seed: int
    masks: Tensor | None = None  # true on the object
    sight: Sight | None = None

    def __len__(self) -> int:
        return len(self.truth)

    def images(self, positions: np.ndarray) -> Tensor:
        return to_float(to_device(self.pixels[positions], self.device))

    def objects(self, positions: np.ndarray) -> Tensor | None:
        if self.masks is not None:
            return self.masks[positions]
        return None if self.sight is None else self.sight.objects(self.pixels[positions])

    def allows(self, swap: Swap) -> bool:
        return swap.is_possible(self.masks is not None, self.sight is not None)

    def first(self, count: int) -> "Sample":
        masks = None if self.masks is None else self.masks[:count]
        return replace(self, pixels=self.pixels[:count], truth=self.truth[:count], masks=masks)


class Trial(NamedTuple):
    """One condition on some images of the sample. `render` takes indices into `positions`."""

    condition: str
    positions: np.ndarray
    render: Callable[[slice | np.ndarray], Tensor]
    donors: np.ndarray | None = None
    shown: bool = True  # in the report's gallery
    keeps_probabilities: bool = False  # of every class, which AUROC needs

    def of(self, chosen: np.ndarray) -> "Trial":
        donors = None if self.donors is None else self.donors[chosen]
        return self._replace(positions=self.positions[chosen], render=lambda at: self.render(chosen[at]), donors=donors)


def random_order(digests: np.ndarray, seed: int) -> np.ndarray:
    """All rows of a set, in an order that their content decides."""
    return sample_order(seeded_keys(digests.tolist(), seed))[::-1]


class Reservoir:
    """Chooses by content and seed, so that audits of the same images share their sample whatever the order."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self._heap: list[tuple[int, int, int]] = []  # a key, a row, and a slot in the arrays
        self._pixels: Tensor | None = None  # (N, H, W, C)
        self._masks: Tensor | None = None

    def offer(self, batch: Batch) -> None:
        pixels = batch.pixels.permute(0, 2, 3, 1)
        if self._pixels is None:
            self._pixels = pixels.new_empty(self.size, *pixels.shape[1:])
            self._masks = None if batch.masks is None else batch.masks.new_empty(self.size, *batch.masks.shape[1:])
        if self._pixels.dtype != pixels.dtype:
            self._pixels, pixels = to_float(self._pixels), to_float(pixels)
        for index, drawn in enumerate(seeded_keys(batch.digests.tolist(), self.seed).tolist()):
            key = drawn, batch.start + index
            if len(self._heap) < self.size:
                heapq.heappush(self._heap, (*key, slot := len(self._heap)))
            elif key > self._heap[0][:2]:
                heapq.heapreplace(self._heap, (*key, slot := self._heap[0][2]))
            else:
                continue
            self._pixels[slot] = pixels[index]
            if self._masks is not None and batch.masks is not None:
                self._masks[slot] = batch.masks[index]

    def take(self, truth: np.ndarray, device: torch.device) -> Sample:
        """It holds the first rows of `random_order`."""
        _, rows, slots = np.array(sorted(self._heap, reverse=True)).T
        pixels, masks = (
            None if held is None else torch.from_numpy(reorder_in_place(held.numpy(), slots))
            for held in (self._pixels, self._masks)
        )
        assert pixels is not None
        self._heap, self._pixels, self._masks = [], None, None
        return Sample(pixels.permute(0, 3, 1, 2), truth[rows], device, self.seed, masks)
