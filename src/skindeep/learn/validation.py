"""Accuracy on held-out images while training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from skindeep.learn.groups import Cells
from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.measure.groups import LEAST_IMAGES
from skindeep.measure.inference import Predictor
from skindeep.measure.statistics import wilson
from skindeep.models.classifier import Classifier

Change = Callable[[Classifier, Tensor, np.ndarray], Tensor]  # of pixels in [0, 1], given their rows


class WorstCell(TypedDict):
    accuracy: float
    value_name: str
    label: str
    images: int


class ValidationScores(TypedDict, total=False):
    val_accuracy: float
    val_balanced_accuracy: float
    val_worst_group: WorstCell
    val_seen_in_training: bool


def merit(scores: ValidationScores) -> tuple[float, float]:
    """What chooses the weights: the worst group or the mean over classes where one is measured, then accuracy."""
    worst = scores.get("val_worst_group")
    return worst["accuracy"] if worst else scores.get("val_balanced_accuracy", 0), scores["val_accuracy"]


@dataclass(frozen=True)
class EvaluationSet:
    store: Store
    change: Change | None = None
    cells: Cells | None = None
    held_out: np.ndarray | None = None  # true for the images that were not seen in training
    look_alikes: np.ndarray | None = None  # of training images; a guess, so it can only lower a score

    def scores(self, classifier: Classifier, ranks: Ranks) -> ValidationScores:
        right = self._right(classifier, ranks)
        new = np.ones(len(right), bool) if self.held_out is None else self.held_out
        if not new.any():
            return self._scores(right, ~new) | {"val_seen_in_training": True}
        parts = [new] if self.look_alikes is None else [new, new & ~self.look_alikes]
        return min((self._scores(right, part) for part in parts if part.any()), key=merit)

    def _scores(self, answers: np.ndarray, counted: np.ndarray) -> ValidationScores:
        right, cells = answers[counted], self.cells
        scores = ValidationScores(val_accuracy=float(right.mean()))
        if cells is None:
            return scores
        present, places, sizes = np.unique(cells.of_image[counted], return_inverse=True, return_counts=True)
        accuracies = np.bincount(places, right) / sizes
        if not cells.columns:
            return scores | {"val_balanced_accuracy": float(accuracies.mean())}
        # A few images are often all wrong by chance, so a small cell counts only if it is clearly below the large.
        lowest = accuracies[sizes >= LEAST_IMAGES].min(initial=np.inf)
        counts = [n >= LEAST_IMAGES or wilson(share, n)[1] < lowest for share, n in zip(accuracies, sizes, strict=True)]
        worst = int(np.where(counts, accuracies, np.inf).argmin())
        scores["val_worst_group"] = WorstCell(
            accuracy=float(accuracies[worst]),
            value_name=cells.groups[present[worst]],
            label=cells.labels[present[worst]],
            images=int(sizes[worst]),
        )
        return scores

    def _right(self, classifier: Classifier, ranks: Ranks) -> np.ndarray:
        """1 or 0 for each image. Each image is seen by exactly one process."""
        store, predictor = self.store, Predictor(classifier)
        mine = np.arange(ranks.rank, len(store), ranks.world)
        requests = [mine[start : start + predictor.batch_size] for start in range(0, len(mine), predictor.batch_size)]
        right = torch.zeros(len(store), dtype=torch.int32, device=store.device)
        for rows, (pixels, labels, indices) in zip(requests, store.fetch(requests), strict=True):
            images = predictor.prepare(pixels)
            images = self.change(classifier, images, rows) if self.change else images
            right[indices] = (predictor(images) == labels).int()
        return ranks.sum(right).cpu().numpy()
