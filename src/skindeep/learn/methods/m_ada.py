"""Meta-learning with adversarial domain augmentation (Qiao et al., 2020)."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from skindeep.core.specs import require_within
from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.methods.base import MAX_FACTOR, Context, InnerLoss
from skindeep.models.classifier import Classifier

_SIDE, _HIDDEN, _CODE = 32, 400, 20
_ENCODER_EPOCHS, _PRIOR_WEIGHT = 20, 3


def pooled(images: Tensor, side: int) -> Tensor:
    """As `adaptive_avg_pool2d`, which MPS has only for sizes that divide."""

    def averaging(length: int) -> Tensor:
        edges = torch.arange(side + 1, device=images.device)[:, None] * length
        pixels = torch.arange(length, device=images.device) * side
        inside = ((pixels + side > edges[:-1]) & (pixels < edges[1:])).to(images.dtype)
        return inside / inside.sum(1, keepdim=True)

    return averaging(images.shape[2]) @ images @ averaging(images.shape[3]).T


def _discrepancy(codes: Tensor) -> Tensor:
    """The squared maximum mean discrepancy between `codes` and a standard normal."""

    def similarity(a: Tensor, b: Tensor) -> Tensor:
        return (2 * _CODE / (2 * _CODE + (a[:, None] - b).square().sum(2))).mean()

    prior = torch.randn_like(codes)
    return similarity(codes, codes) + similarity(prior, prior) - 2 * similarity(codes, prior)


class AutoEncoder(nn.Module):
    """A Wasserstein auto-encoder, of images pooled to a fixed size."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(channels * _SIDE**2, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _CODE))
        self.decode = nn.Sequential(nn.Linear(_CODE, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, channels * _SIDE**2))

    def forward(self, images: Tensor) -> Tensor:
        return torch.sigmoid(self.decode(self.encode(pooled(images, _SIDE).flatten(1))))

    def fit(self, batches: Iterable[Tensor]) -> None:
        optimizer = torch.optim.Adam(self.parameters(), 1e-3, fused=True)
        for images in batches:
            flat = pooled(images, _SIDE).flatten(1)
            codes = self.encode(flat)
            error = binary_cross_entropy_with_logits(self.decode(codes), flat.clamp(0, 1), reduction="sum") / len(flat)
            optimizer.zero_grad()
            (error + _PRIOR_WEIGHT * _discrepancy(codes)).backward()
            optimizer.step()


@dataclass
class MAda(AdversarialMethod):
    """Where the paper and its authors' code differ, this follows the code. See docs/results/digits.md."""

    rounds: int = 3
    ascents: int = 25
    beta: float = 2000.0
    inner_lr: float = 1e-4
    encoder_steps: int | None = None
    _pixel_range = (-100, 100)  # the authors have none; this keeps a runaway ascent finite

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 0, MAX_FACTOR, "beta", "inner_lr")
        require_within(self, 0, 1_000_000, "encoder_steps")

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        """Fit an auto-encoder to the latest images, then seek images that it reconstructs unlike their originals."""
        number = step // self.every
        encoder = AutoEncoder(classifier.preprocess.channels).to(classifier.mean.device)
        encoder.fit(self._latest(number, (classifier.denormalize(inputs) for inputs, _ in batches)))

        def distance_from(originals: Tensor) -> Callable[[Tensor], Tensor]:
            rebuilt = encoder(originals).detach()
            return lambda images: self.beta * mse_loss(encoder(images), rebuilt)

        self.fill(classifier, batches, self._size_of_round(number), distance_from)

    def _size_of_round(self, number: int) -> int:
        return math.ceil(self._per_round / number)

    def _latest(self, number: int, real: Iterator[Tensor]) -> Iterator[Tensor]:
        """The auto-encoder's batches: real images for the first round, and then those of the round before."""
        first, count, end = next(real), self._size_of_round(max(1, number - 1)), int(self._bank.filled)
        steps = math.ceil(_ENCODER_EPOCHS * count / len(first)) if self.encoder_steps is None else self.encoder_steps
        if number == 1:
            return islice(chain([first], real), steps)
        return (self._bank.images[torch.randint(end - count, end, first.shape[:1])].float() for _ in range(steps))

    def loss(self, inner: InnerLoss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        """The loss on real images, plus that on adversarial ones after a trial step on the real (first order)."""
        classifier, loss = context.classifier, inner(inputs, labels, context)
        weights = {name: weight for name, weight in classifier.network.named_parameters() if weight.requires_grad}
        gradients = torch.autograd.grad(loss, list(weights.values()), retain_graph=True, materialize_grads=True)
        stepped = {name: w - self.inner_lr * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
        images, made_labels = self._bank.pick(context.draws.uniform())
        # Until the first round the bank is empty, and the real images stand in for it.
        started = self._bank.filled > 0
        made = torch.where(started, classifier.normalize(images), inputs)
        return loss + inner(made, torch.where(started, made_labels, labels), context._replace(weights=stepped))
