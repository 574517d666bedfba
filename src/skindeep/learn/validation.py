"""Accuracy on held-out images while training."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from skindeep.core.hardware import autocast, derive_seed
from skindeep.learn.methods.base import Context
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes.base import Alteration
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

# A method may draw once for a whole batch, so small ones give the many draws that a fair mean needs.
_IMAGES_PER_DRAW = 32


@dataclass(frozen=True)
class Watched:
    """Images whose accuracy goes into the metrics, clean and under `probes`."""

    store: Store
    probes: dict[str, Alteration] = field(default_factory=dict)
    through: Recipe | None = None  # augments the images first, with the same draws each time

    def accuracies(self, classifier: Classifier, ranks: Ranks) -> dict[str, float]:
        """Each image is counted by exactly one process."""
        store, predictor = self.store, Predictor(classifier)
        alterations = [probe.prepare(classifier.preprocess.shape, store.device) for probe in self.probes.values()]
        mine, digests = np.arange(ranks.rank, len(store), ranks.world), np.array(store.digests)
        requests = [mine[start : start + predictor.batch_size] for start in range(0, len(mine), predictor.batch_size)]
        right = torch.zeros(1 + len(alterations), dtype=torch.long, device=store.device)
        for rows, (pixels, labels, _) in zip(requests, store.fetch(requests), strict=True):
            images = predictor.prepare(pixels)
            if self.through:
                images = _augmented(images, self.through, classifier, int(rows[0]))
            views = [images, *(alter(images, digests[rows]) for alter in alterations)]
            right += torch.stack([(predictor(view) == labels).sum() for view in views])
        return {
            name: count / len(store)
            for name, count in zip([CLEAN, *self.probes], ranks.sum(right).tolist(), strict=True)
        }


def _augmented(images: Tensor, recipe: Recipe, classifier: Classifier, first_row: int) -> Tensor:
    device, views = images.device, []
    generator = torch.Generator(device).manual_seed(derive_seed("validation", first_row))
    for inputs in classifier.normalize(images).split(_IMAGES_PER_DRAW):
        context = Context(classifier, Draws(len(inputs), device, generator), autocast(device, "fp32"))
        views.append(recipe.augment(inputs, context))
    return classifier.denormalize(torch.cat(views))
