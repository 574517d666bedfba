"""Generalizing to unseen domains by adversarial data augmentation (Volpi et al., 2018)."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.methods.base import Context, InnerLoss


@dataclass
class Gud(AdversarialMethod):
    def loss(self, inner: InnerLoss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        images, labels = self.blend(context.classifier.denormalize(inputs), labels, context.draws.uniform(2))
        return inner(context.classifier.normalize(images), labels, context)
