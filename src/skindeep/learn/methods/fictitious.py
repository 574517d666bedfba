"""What GUD and M-ADA share: rounds of gradient ascent on the images, whose results join the training set."""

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
class Fictitious(Method):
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

    def blend(self, images: Tensor, labels: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
        """Turn a batch of real images into one from the real and the fictitious together. `uniform` is (N, 2)."""
        fake_images, fake_labels = self._bank.pick(uniform[:, 0])
        is_fake = uniform[:, 1] * (self._bank.filled + self._images) < self._bank.filled
        return torch.where(is_fake[:, None, None, None], fake_images, images), torch.where(is_fake, fake_labels, labels)

    def fill(
        self,
        classifier: Classifier,
        batches: Iterator[tuple[Tensor, Tensor]],
        count: int,
        bonus_for: Callable[[Tensor], Callable[[Tensor], Tensor]] | None = None,
    ) -> None:
        """Add images that raise the loss and `bonus_for(originals)`, yet stay near in the last hidden features."""
        bank = self._bank
        end = int(bank.filled) + count
        with progress("Making fictitious images", count) as bar:
            for start, (inputs, labels) in _numbered(batches, int(bank.filled), end):
                images, labels = self.blend(
                    classifier.denormalize(inputs), labels, torch.rand(len(labels), 2, device=labels.device)
                )
                bonus = bonus_for(images) if bonus_for else lambda _: 0.0
                for ascent in range(self.ascents):
                    hidden, logits = classifier.features(images.requires_grad_())
                    if ascent == 0:
                        origin = hidden.detach()
                    gain = cross_entropy(logits, labels) - self.gamma * mse_loss(hidden, origin) + bonus(images)
                    (gradient,) = torch.autograd.grad(gain * len(labels) / _PAPER_BATCH, images)
                    images = (images.detach() + gradient).clamp(*self._pixel_range)
                bank.images[start : start + len(labels)], bank.labels[start : start + len(labels)] = images, labels
                bar.update(len(labels))
        bank.filled.fill_(end)


def _numbered(
    batches: Iterator[tuple[Tensor, Tensor]], start: int, end: int
) -> Iterator[tuple[int, tuple[Tensor, Tensor]]]:
    while start < end:
        inputs, labels = next(batches)
        yield start, (inputs[: end - start], labels[: end - start])
        start += len(labels)
