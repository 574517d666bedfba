"""GIN (Ouyang et al., 2022): two views from random networks, both supervised, with a consistency loss."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.specs import require_within
from skindeep.cues.changes import FILTER_CUES
from skindeep.learn.methods.base import MAX_FACTOR, Context, Defaults, Method, Views
from skindeep.transforms.gin import GIN


@dataclass
class Gin(Method):
    weight: float = 10.0

    defaults = Defaults(recalibrate=True)

    def __post_init__(self) -> None:
        require_within(self, 0, MAX_FACTOR, "weight")
        self.views = Views(2, self.weight, supervise_all=True)

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return GIN().on_batch(inputs, context.draws)
