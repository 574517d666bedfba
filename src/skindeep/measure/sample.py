"""A bounded random sample of a stream of images, for the probes that need many passes or a second image."""

import heapq

import numpy as np
from torch import Tensor

from skindeep.core.hardware import derive_seed
from skindeep.data.reader import Batch, stack


class Sample:
    """Chosen by content and seed, so that audits of the same images share it whatever their order."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.seed = size, seed
        self._heap: list[tuple[int, int, np.ndarray]] = []

    def offer(self, batch: Batch) -> None:
        for index, digest in enumerate(batch.digests.tolist()):
            key = derive_seed(self.seed, digest), batch.start + index
            if len(self._heap) < self.size or key > self._heap[0][:2]:
                push = heapq.heappush if len(self._heap) < self.size else heapq.heapreplace
                push(self._heap, (*key, batch.pixels[index].permute(1, 2, 0).numpy().copy()))

    def take(self) -> tuple[np.ndarray, Tensor]:
        """Rows and pixels in random order: any first part is a random sample too."""
        _, rows, pixels = zip(*sorted(self._heap, key=lambda entry: entry[:2], reverse=True), strict=True)
        self._heap = []
        return np.array(rows), stack(list(pixels))
