"""Accuracy on held-out images while training."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from skindeep.core.hardware import autocast, derive_seed
from skindeep.learn.cells import SMALL_CELL, Cells
from skindeep.learn.methods.base import Context
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes.alteration import Alteration
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

# A method may draw once for a whole batch, so small ones give the many draws that a fair mean needs.
_IMAGES_PER_DRAW = 32


class WorstCell(TypedDict):
    accuracy: float
    value_name: str
    label: str
    images: int


class ValidationScores(TypedDict, total=False):
    val_accuracy: float
    val_balanced_accuracy: float
    val_worst_group: WorstCell


def merit(scores: ValidationScores) -> tuple[float, float]:
    """What chooses the weights: the worst group or the mean over classes where one is measured, then accuracy."""
    worst = scores.get("val_worst_group")
    return worst["accuracy"] if worst else scores.get("val_balanced_accuracy", 0), scores["val_accuracy"]


@dataclass(frozen=True)
class EvaluationSet:
    store: Store
    probes: dict[str, Alteration] = field(default_factory=dict)
    through: Recipe | None = None  # augments the images first, with the same draws each time
    cells: Cells | None = None

    def accuracies(self, classifier: Classifier, ranks: Ranks) -> dict[str, float]:
        counts = self._right(classifier, ranks).sum(1).tolist()
        return {name: count / len(self.store) for name, count in zip([CLEAN, *self.probes], counts, strict=True)}

    def scores(self, classifier: Classifier, ranks: Ranks) -> ValidationScores:
        right, cells = self._right(classifier, ranks)[0], self.cells
        scores = ValidationScores(val_accuracy=float(right.mean()))
        if cells is None:
            return scores
        accuracies = np.bincount(cells.of_image, right) / cells.sizes
        if not cells.columns:
            return scores | {"val_balanced_accuracy": float(accuracies.mean())}
        small = cells.sizes < SMALL_CELL
        cell = int((accuracies if small.all() else np.where(small, np.inf, accuracies)).argmin())
        scores["val_worst_group"] = WorstCell(
            accuracy=float(accuracies[cell]),
            value_name=cells.groups[cell],
            label=cells.labels[cell],
            images=int(cells.sizes[cell]),
        )
        return scores

    def _right(self, classifier: Classifier, ranks: Ranks) -> np.ndarray:
        """1 or 0 for each condition and image. Each image is seen by exactly one process."""
        store, predictor = self.store, Predictor(classifier)
        alterations = [probe.prepare(classifier.preprocess.shape, store.device) for probe in self.probes.values()]
        mine, digests = np.arange(ranks.rank, len(store), ranks.world), np.array(store.digests)
        requests = [mine[start : start + predictor.batch_size] for start in range(0, len(mine), predictor.batch_size)]
        right = torch.zeros(1 + len(alterations), len(store), dtype=torch.int32, device=store.device)
        for rows, (pixels, labels, indices) in zip(requests, store.fetch(requests), strict=True):
            images = predictor.prepare(pixels)
            if self.through:
                images = _augmented(images, self.through, classifier, int(rows[0]))
            views = [images, *(alter(images, digests[rows]) for alter in alterations)]
            right[:, indices] = torch.stack([predictor(view) == labels for view in views]).int()
        return ranks.sum(right).cpu().numpy()


def _augmented(images: Tensor, recipe: Recipe, classifier: Classifier, first_row: int) -> Tensor:
    device, views = images.device, []
    generator = torch.Generator(device).manual_seed(derive_seed("validation", first_row))
    for inputs in classifier.normalize(images).split(_IMAGES_PER_DRAW):
        context = Context(classifier, Draws(len(inputs), device, generator), autocast(device, "fp32"))
        views.append(recipe.augment(inputs, context))
    return classifier.denormalize(torch.cat(views))
