"""Generalizing to unseen domains by adversarial data augmentation (Volpi et al., 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor

from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.methods.base import Context, InnerLoss
from skindeep.models.classifier import Classifier


@dataclass
class Gud(AdversarialMethod):
    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        self.fill(classifier, batches, self._per_round)

    def loss(self, inner: InnerLoss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        images, labels = self.blend(context.classifier.denormalize(inputs), labels, context.draws.uniform(2))
        return inner(context.classifier.normalize(images), labels, context)
