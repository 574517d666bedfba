"""This project's own recipe: three resurfaced views that must agree, and an average of the weights."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.learn.methods.base import FILTER_CUES, Context, Defaults, Method, Views
from skindeep.transforms.resurface import Resurface


@dataclass
class Skindeep(Method):
    warp: bool = True

    has_own_optimizer = True

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES | {"waves"}

    def views(self) -> Views:
        return Views(3, 3.0, supervise_all=True)

    def defaults(self) -> Defaults:
        return {"average": 0.05}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return Resurface(warp=self.warp).transform(inputs, context.draws)
