"""What GUD and M-ADA share: rounds of gradient ascent on the images, whose results join the data."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from skindeep.core.errors import require
from skindeep.core.messages import progress
from skindeep.core.specs import require_within
from skindeep.learn.methods.base import MAX_FACTOR, Method, TrainingSize
from skindeep.models.classifier import Classifier

# The bank goes into every checkpoint, so for large data a round covers only as many images as fit.
MAX_BANK_BYTES = 1 << 30
# The papers ascend on the mean loss of a batch of 32, which sets the size of a step.
_PAPER_BATCH = 32


class Bank(nn.Module):
    images: Tensor  # not normalized
    labels: Tensor
    filled: Tensor

    def __init__(self, capacity: int, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(capacity, *shape, dtype=torch.float16))
        self.register_buffer("labels", torch.zeros(capacity, dtype=torch.long))
        self.register_buffer("filled", torch.zeros((), dtype=torch.long))

    def pick(self, uniform: Tensor) -> tuple[Tensor, Tensor]:
        rows = (uniform * self.filled).long().clamp(max=len(self.labels) - 1)
        return self.images[rows].float(), self.labels[rows]


@dataclass
class AdversarialMethod(Method):
    rounds: int = 6
    every: int = 100
    ascents: int = 15
    gamma: float = 1.0
    _pixel_range = (0, 1)

    def __post_init__(self) -> None:
        require_within(self, 1, 10_000, "rounds", "ascents")
        require_within(self, 1, 100_000_000, "every")
        require_within(self, 0, MAX_FACTOR, "gamma")

    def attach(self, classifier: Classifier, size: TrainingSize) -> nn.Module:
        shape, images = classifier.preprocess.shape, size.images
        most = MAX_BANK_BYTES // (2 * math.prod(shape))
        require(self.rounds <= most, f"With images of this size, rounds may be at most {most}, found {self.rounds}.")
        self._per_round = min(images, most // self.rounds)
        self._bank, self._images = Bank(self.rounds * self._per_round, shape), images
        return self._bank

    def is_due(self, step: int) -> bool:
        return step % self.every == 0 and 1 <= step // self.every <= self.rounds

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        self.fill(classifier, batches, self._per_round)

    def blend(self, images: Tensor, labels: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Turn a batch of real images into one of real and adversarial examples alike. `uniform` is (N, 2)."""
        made, made_labels = self._bank.pick(uniform[:, 0])
        is_made = uniform[:, 1] * (self._bank.filled + self._images) < self._bank.filled
        return torch.where(is_made[:, None, None, None], made, images), torch.where(is_made, made_labels, labels)

    def fill(
        self,
        classifier: Classifier,
        batches: Iterator[tuple[Tensor, Tensor]],
        count: int,
        bonus_for: Callable[[Tensor], Callable[[Tensor], Tensor]] | None = None,
    ) -> None:
        """Add images that raise the loss and `bonus_for(originals)`, yet stay near in the last hidden features."""
        bank, start = self._bank, int(self._bank.filled)
        end = start + count
        with progress("Making adversarial examples", count) as bar:
            while start < end:
                inputs, labels = (part[: end - start] for part in next(batches))
                uniform = torch.rand(len(labels), 2, device=labels.device)
                images, labels = self.blend(classifier.denormalize(inputs), labels, uniform)
                bonus = bonus_for(images) if bonus_for else lambda _: 0.0
                for ascent in range(self.ascents):
                    hidden, logits = classifier.features(images.requires_grad_())
                    if ascent == 0:
                        origin = hidden.detach()
                    gain = cross_entropy(logits, labels) - self.gamma * mse_loss(hidden, origin) + bonus(images)
                    (gradient,) = torch.autograd.grad(gain * len(labels) / _PAPER_BATCH, images)
                    images = (images.detach() + gradient).clamp(*self._pixel_range)
                bank.images[start : start + len(labels)], bank.labels[start : start + len(labels)] = images, labels
                start += len(labels)
                bar.update(len(labels))
        bank.filled.fill_(end)
