"""RandConv with the consistency loss (Xu et al., ICLR 2021)."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.errors import InputError, require
from skindeep.core.messages import warn
from skindeep.core.specs import require_within
from skindeep.cues.changes import FILTER_CUES, POINTWISE_CUES
from skindeep.learn.methods.base import MAX_FACTOR, Context, Defaults, Method, TrainingSize, Views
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

    defaults = Defaults(recalibrate=True)

    def __post_init__(self) -> None:
        require(
            self.keep is None or not self.mix, "randconv's keep needs mix=false: write randconv:mix=false,keep=0.5."
        )
        require_within(self, 0, MAX_FACTOR, "weight")
        keep = 0.0 if self.mix else 0.5 if self.keep is None else self.keep
        try:
            self._transform = RandConv(self.sizes, self.mix, keep=keep, per_image=self.per_image)
        except ValueError as error:
            raise InputError(str(error)) from None
        self.views = Views(3 if self.weight else 1, self.weight, self.chain, shared_draws=not self.per_image)

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES if max(self.sizes) > 1 else POINTWISE_CUES

    def attach(self, classifier: Classifier, size: TrainingSize) -> None:
        if not self.per_image and batch_norms(classifier):
            warn("A kernel per batch makes BatchNorm's statistics swing, and can cost accuracy. Prefer per_image=true.")

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return self._transform.on_batch(inputs, context.draws)
