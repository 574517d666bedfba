"""Images from where the model will work, each with a target that is settled before training."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from skindeep.core.hardware import derive_seed
from skindeep.learn.guidance import Guidance
from skindeep.learn.store import Store


@dataclass(frozen=True, eq=False)
class SiteImages:
    store: Store
    targets: Tensor  # for each image, the probability of each output
    weights: np.ndarray  # how often each is drawn
    labelled: int  # the first so many have true labels, and the rest pseudo-labels
    moves_norms: bool = False  # BatchNorm takes its statistics from the mixed batches, even in a careful run

    @property
    def unlabelled(self) -> int:
        return len(self.store) - self.labelled

    def without(self, rows: np.ndarray) -> "SiteImages":
        return replace(self, weights=np.where(np.isin(np.arange(len(self.store)), rows), 0, self.weights))


class SiteGuidance(Guidance):
    """Half of every batch is from the site."""

    one_in = 2

    def __init__(self, store: Store, site: SiteImages, precision: str) -> None:
        super().__init__(store, site.store, None, site.targets.shape[1], 0, precision)
        self.guesses.copy_(site.targets)
        self.moves_norms, self._chances = site.moves_norms, site.weights / site.weights.sum()

    def is_due(self, step: int) -> bool:
        return False

    def drawn(self, seed: int, step: int, size: int) -> np.ndarray:
        return np.random.default_rng(derive_seed(seed, step)).choice(len(self._chances), size, p=self._chances)
