"""Meta-learning with adversarial domain augmentation (Qiao et al., 2020)."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, mse_loss

from skindeep.learn.methods.base import Context, Loss
from skindeep.learn.methods.fictitious import Fictitious
from skindeep.models.classifier import Classifier

_SIDE, _HIDDEN, _CODE = 32, 400, 20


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

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        """Fit a Wasserstein auto-encoder to the images so far, then seek images that it cannot reconstruct."""
        values, device = classifier.preprocess.channels * _SIDE**2, classifier.mean.device
        encode = nn.Sequential(nn.Linear(values, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, _CODE)).to(device)
        decode = nn.Sequential(nn.Linear(_CODE, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, values), nn.Sigmoid()).to(
            device
        )
        optimizer = torch.optim.Adam([*encode.parameters(), *decode.parameters()], 1e-3, fused=True)

        def encode_with_error(images: Tensor) -> tuple[Tensor, Tensor]:
            flat = adaptive_avg_pool2d(images, _SIDE).flatten(1)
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
