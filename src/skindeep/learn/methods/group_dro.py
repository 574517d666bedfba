"""Group DRO (Sagawa et al., 2020): pairs of a class and a group gain weight for as long as their loss is high."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from skindeep.core.specs import require_within
from skindeep.learn.methods.base import Context, Method, TrainingSize
from skindeep.models.classifier import Classifier


class CellWeights(nn.Module):
    logs: Tensor

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.register_buffer("logs", torch.zeros(cells))


@dataclass
class GroupDro(Method):
    eta: float = 0.01  # the step size of the weights

    samples_evenly = True

    def __post_init__(self) -> None:
        require_within(self, 0, 100, "eta")

    def attach(self, classifier: Classifier, size: TrainingSize) -> nn.Module:
        self._weights = CellWeights(size.cells)
        return self._weights

    def image_weights(self, losses: Tensor, context: Context) -> Tensor:
        """The factor of each image's cross-entropy in the mean."""
        logs, cells, ranks = self._weights.logs, context.cells, context.ranks
        assert cells is not None
        # The whole batch decides, however it is split.
        own = logs.new_zeros(2, len(logs)).index_add_(1, cells, torch.stack([losses, torch.ones_like(losses)]))
        sums, counts = ranks.sum(own)
        counts = counts.clamp(min=1)
        logs.copy_((logs + self.eta * sums / counts).log_softmax(0))
        return (logs.exp() / counts).index_select(0, cells) * (len(losses) * ranks.world)
