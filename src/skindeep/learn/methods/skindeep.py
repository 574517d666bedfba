"""This project's own recipe."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from skindeep.learn.methods.base import FILTER_CUES, Context, Method, Views
from skindeep.transforms.resurface import Resurface


@dataclass
class Skindeep(Method):
    has_own_optimizer = True

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES

    def views(self) -> Views:
        return Views(3, 10.0, supervise_all=True)

    def defaults(self) -> dict[str, Any]:
        return {"average": 0.1}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return Resurface().transform(inputs, context.draws)
