"""Patch-wise adversarial regularization (Wang et al., 2019): early features must not give the class away."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from skindeep.core.specs import require_within
from skindeep.learn.methods.base import MAX_FACTOR, Context, InnerLoss, Method, TrainingSize
from skindeep.models.classifier import Classifier
from skindeep.models.layers import early_layer, listening


@dataclass
class Par(Method):
    weight: float = 1.0

    def __post_init__(self) -> None:
        require_within(self, 0, MAX_FACTOR, "weight")

    def attach(self, classifier: Classifier, size: TrainingSize) -> nn.Module:
        self._layer = early_layer(classifier.network)
        with torch.no_grad(), listening(self._layer) as heard:
            classifier(torch.zeros(2, *classifier.preprocess.shape, device=classifier.mean.device))
        self._adversary = nn.Conv2d(heard[0].shape[1], classifier.outputs, 1)
        return self._adversary

    def loss(self, inner: InnerLoss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        with listening(self._layer) as heard:
            loss = inner(inputs, labels, context)
        features = heard[0].float()
        # The value is unchanged, but the gradient that reaches the features is reversed.
        features = features.detach() - self.weight * (features - features.detach())
        local = self._adversary(features).permute(0, 2, 3, 1)
        targets = labels.repeat(len(local) // len(labels))[:, None, None].expand(local.shape[:3])
        return loss + cross_entropy(local.flatten(0, 2), targets.flatten())
