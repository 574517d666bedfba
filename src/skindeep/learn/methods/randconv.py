"""RandConv with the consistency loss (Xu et al., ICLR 2021)."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import InputError, require
from skindeep.core.messages import warn
from skindeep.core.specs import require_within
from skindeep.learn.methods import base
from skindeep.learn.methods.base import Context, Defaults, Method, TrainingSize, Views
from skindeep.models.classifier import Classifier
from skindeep.models.layers import batch_norms
from skindeep.transforms.randconv import RandConv


@dataclass
class RandConvMethod(Method):
    mix: bool = True
    keep: float | None = None
    weight: float = 10.0
    sizes: tuple[int, ...] = (1, 3, 5, 7)
    per_image: bool = True
    chain: bool = False

    def __post_init__(self) -> None:
        require(
            self.keep is None or not self.mix, "randconv's keep needs mix=false: write randconv:mix=false,keep=0.5."
        )
        require_within(self, 0, base.MAX_FACTOR, "weight")
        keep = 0.0 if self.mix else 0.5 if self.keep is None else self.keep
        try:
            self._transform = RandConv(self.sizes, self.mix, keep=keep, per_image=self.per_image)
        except ValueError as error:
            raise InputError(str(error)) from None

    def perturbs(self) -> frozenset[str]:
        return base.FILTER_CUES if max(self.sizes) > 1 else base.POINTWISE_CUES

    def views(self) -> Views:
        shared = not self.per_image
        return Views(3, self.weight, self.chain, shared_draws=shared) if self.weight else Views(shared_draws=shared)

    def defaults(self) -> Defaults:
        return {"recalibrate": True}

    def attach(self, classifier: Classifier, size: TrainingSize) -> None:
        if not self.per_image and batch_norms(classifier):
            warn("A kernel per batch makes BatchNorm's statistics swing, and can cost accuracy. Prefer per_image=true.")

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return self._transform.transform(inputs, context.draws)
