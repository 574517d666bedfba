"""GIN (Ouyang et al., 2022): two views from random networks, both supervised, with a consistency loss."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from skindeep.core.errors import require
from skindeep.learn.methods.base import FILTER_CUES, Context, Method, Views
from skindeep.transforms.gin import GIN


@dataclass
class Gin(Method):
    weight: float = 10.0

    def __post_init__(self) -> None:
        require(self.weight >= 0, f"weight must be at least 0, found {self.weight}.")

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES

    def views(self) -> Views:
        return Views(2, self.weight, supervise_all=True)

    def defaults(self) -> dict[str, Any]:
        return {"recalibrate": True}

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return GIN().transform(inputs, context.draws)
