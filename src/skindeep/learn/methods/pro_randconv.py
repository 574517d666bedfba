"""Pro-RandConv (Choi et al., CVPR 2023): cross-entropy on each image and on its transformed copy."""

from dataclasses import dataclass

from torch import Tensor

from skindeep.core.preprocess import MAX_SIDE
from skindeep.core.specs import require_within
from skindeep.cues.changes import FILTER_CUES
from skindeep.learn.methods.base import Context, Defaults, Method, Views
from skindeep.transforms.pro_randconv import ProRandConv


@dataclass
class ProRandConvMethod(Method):
    repeats: int = 10
    offset: float | None = None  # the paper has 0.2 for digits and 0.5 for larger images

    views = Views(2, with_original=True, supervise_all=True, shared_draws=True)
    defaults = Defaults(recalibrate=True)

    def __post_init__(self) -> None:
        require_within(self, 1, 100, "repeats")
        require_within(self, 0, MAX_SIDE, "offset")

    def perturbs(self) -> frozenset[str]:
        return FILTER_CUES

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        offset = (0.2 if max(inputs.shape[2:]) <= 32 else 0.5) if self.offset is None else self.offset
        return ProRandConv(repeats=self.repeats, offset=offset).on_batch(inputs, context.draws)
