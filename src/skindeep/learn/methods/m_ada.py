"""Meta-learning with adversarial domain augmentation (Qiao et al., 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from skindeep.core.specs import require_within
from skindeep.learn.methods.base import MAX_FACTOR, Context, Loss
from skindeep.learn.methods.fictitious import Fictitious
from skindeep.models.classifier import Classifier

_SIDE, _HIDDEN, _CODE = 32, 400, 20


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


@dataclass
class MAda(Fictitious):
    rounds: int = 3
    ascents: int = 25
    beta: float = 2000.0
    inner_lr: float = 1e-4
    encoder_steps: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, 0, MAX_FACTOR, "beta", "inner_lr")
        require_within(self, 0, 1_000_000, "encoder_steps")

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        """Fit a Wasserstein auto-encoder to the images so far, then seek images that it cannot reconstruct."""
        values, device = classifier.preprocess.channels * _SIDE**2, classifier.mean.device
        encode = nn.Sequential(nn.Linear(values, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _CODE)).to(device)
        decode = nn.Sequential(nn.Linear(_CODE, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, values), nn.Sigmoid()).to(
            device
        )
        optimizer = torch.optim.Adam([*encode.parameters(), *decode.parameters()], 1e-3, fused=True)

        def encode_with_error(images: Tensor) -> tuple[Tensor, Tensor]:
            flat = pooled(images, _SIDE).flatten(1)
            codes = encode(flat)
            return codes, mse_loss(decode(codes), flat)

        for inputs, labels in islice(batches, self.encoder_steps):
            images, _ = self.blend(classifier.denormalize(inputs), labels, torch.rand(len(labels), 2, device=device))
            codes, error = encode_with_error(images)
            optimizer.zero_grad()
            (error + 0.1 * _discrepancy(codes)).backward()
            optimizer.step()
        self.fill(classifier, batches, lambda images: self.beta * encode_with_error(images)[1])

    def loss(self, inner: Loss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        """The loss on real images, plus that on fictitious ones after a trial step on the real (first order)."""
        classifier, loss = context.classifier, inner(inputs, labels)
        weights = {name: weight for name, weight in classifier.network.named_parameters() if weight.requires_grad}
        gradients = torch.autograd.grad(loss, list(weights.values()), retain_graph=True, materialize_grads=True)
        stepped = {name: w - self.inner_lr * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
        images, fake_labels = self._bank.pick(context.draws.uniform())
        # Until the first round the bank is empty, and the real images stand in for it.
        started = self._bank.filled > 0
        fakes = torch.where(started, classifier.normalize(images), inputs)
        return loss + inner(fakes, torch.where(started, fake_labels, labels), weights=stepped)
