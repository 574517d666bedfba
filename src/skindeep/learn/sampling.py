"""Which images a step sees. Each choice derives from the seed and the step alone."""

from functools import lru_cache

import numpy as np

from skindeep.core.hardware import derive_seed


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng(derive_seed(seed, "order", epoch)).permutation(count)


def batch_indices(seed: int, step: int, size: int, count: int) -> np.ndarray:
    """A step's share of an endless row of shuffled epochs, so that every batch is full."""
    start, end = step * size, (step + 1) * size
    epochs = range(start // count, (end - 1) // count + 1)
    return np.concatenate([_shuffled(seed, e, count)[max(0, start - e * count) : end - e * count] for e in epochs])


class EvenSampler:
    """Gives each cell an equal share of a batch, as far as the size allows, and draws from it with replacement."""

    def __init__(self, cells: np.ndarray) -> None:
        self._members, self._sizes = np.argsort(cells, kind="stable"), np.bincount(cells)
        self._starts = self._sizes.cumsum() - self._sizes

    def __call__(self, seed: int, step: int, size: int, count: int) -> np.ndarray:
        """As for `batch_indices`, `count` may be a multiple of the number of images."""
        random, kinds, images = (
            np.random.default_rng(derive_seed(seed, "even", step)),
            len(self._sizes),
            len(self._members),
        )
        spare = random.choice(kinds, size % kinds, replace=False)
        cells = random.permutation(np.concatenate([np.arange(size - len(spare)) % kinds, spare]))
        rows = self._members[self._starts[cells] + random.integers(self._sizes[cells])]
        return rows + images * random.integers(count // images, size=size)
