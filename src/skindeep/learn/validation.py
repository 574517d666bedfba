"""Accuracy on held-out images while training."""

from dataclasses import dataclass, field

import numpy as np
import torch

from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.measure.inference import Predictor
from skindeep.measure.predictions import CLEAN
from skindeep.measure.probes.base import Alteration
from skindeep.models.classifier import Classifier


@dataclass(frozen=True)
class Watched:
    """Images whose accuracy goes into the metrics, clean and under `probes`."""

    store: Store
    probes: dict[str, Alteration] = field(default_factory=dict)

    def accuracies(self, classifier: Classifier, ranks: Ranks) -> dict[str, float]:
        """Each image is counted by exactly one process."""
        store, predictor = self.store, Predictor(classifier)
        alterations = [probe.prepare(classifier.preprocess.shape, store.device) for probe in self.probes.values()]
        mine, digests = np.arange(ranks.rank, len(store), ranks.world), np.array(store.digests)
        requests = [mine[start : start + predictor.batch_size] for start in range(0, len(mine), predictor.batch_size)]
        right = torch.zeros(1 + len(alterations), dtype=torch.long, device=store.device)
        for rows, (pixels, labels, _) in zip(requests, store.fetch(requests), strict=True):
            images = predictor.prepare(pixels)
            views = [images, *(alter(images, digests[rows]) for alter in alterations)]
            right += torch.stack([(predictor(view) == labels).sum() for view in views])
        return {
            name: count / len(store)
            for name, count in zip([CLEAN, *self.probes], ranks.sum(right).tolist(), strict=True)
        }
