"""Fitting a model's last layer alone, by logistic regression on the features that enter it."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, linear, pad

from skindeep.core.hardware import seeded
from skindeep.measure.inference import Predictor
from skindeep.models.classifier import Classifier
from skindeep.models.layers import listening
from skindeep.models.runtime import quickest, running

# The weight of the penalty beside the summed loss, for features of unit variance: scikit-learn's 1/C.
PENALTY = 30.0


def logistic_regression(
    features: Tensor, labels: Tensor, weight: Tensor, bias: Tensor | None, emphasis: Tensor | float = 1.0
) -> tuple[Tensor, Tensor]:
    """The weight and bias, held near the given ones. One row scores the second of two classes.

    A class without examples keeps its weights, and without a bias none is fitted. `emphasis` weighs each example.
    """
    center = features.mean(0) * (bias is not None)
    spread = (features - features.mean(0)).square().mean().sqrt().clamp(min=1e-12)
    standard, start = (features - center) / spread, linear(features, weight, bias)
    is_binary = len(weight) == 1
    learns = labels.bincount(minlength=2 if is_binary else len(weight))[is_binary:] > 0
    change, offset = (start.new_zeros(shape, requires_grad=True) for shape in (weight.shape, (len(weight),)))
    optimizer = torch.optim.LBFGS([change, offset], max_iter=200, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scores = start + linear(standard, change, None if bias is None else offset) * learns
        losses = cross_entropy(pad(scores, (int(is_binary), 0)), labels, reduction="none")
        total = ((emphasis * losses).sum() + PENALTY / 2 * change.square().sum()) / len(labels)
        total.backward()
        return total

    with torch.enable_grad():
        optimizer.step(loss)
    added = change.detach() / spread
    return weight + added, offset.detach() - added @ center + (0 if bias is None else bias)


def features_and_logits(classifier: Classifier, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """For normalized images."""
    with listening(classifier.head, to_input=True) as heard:
        logits = classifier.logits(inputs)
    return classifier.pooled(heard[-1]), logits


def has_plain_head(classifier: Classifier) -> bool:
    """Whether one layer that may be trained gives the logits, so that it can be fitted alone."""
    if len(classifier.behavior.heads) != 1 or not classifier.head.weight.requires_grad:
        return False
    head = classifier.head
    with torch.no_grad(), seeded(0, head.weight.device):
        inputs = classifier.normalize(torch.rand(2, *classifier.preprocess.shape, device=head.weight.device))
        features, logits = features_and_logits(classifier.eval(), inputs)
        if head.weight.flatten(1).shape != (classifier.behavior.width, features.shape[1]):
            return False
        return torch.allclose(_scores(features, classifier).softmax(1), logits.softmax(1), rtol=0.01, atol=1e-4)


@torch.no_grad()
def fit_head(
    classifier: Classifier,
    batches: Iterable[tuple[Tensor, Tensor]],
    precision: str,
    emphasis: Tensor | float = 1.0,
) -> Tensor:
    """`batches` hold normalized images and their labels. Returns the loss on them."""
    route, size, seen = None, Predictor(classifier).batch_size, []
    for inputs, labels in batches:
        route = route or quickest(classifier, precision, classifier.denormalize(inputs[:2]))
        with running(classifier.device, route.precision):
            seen.append((torch.cat([features_and_logits(route.classifier, x)[0] for x in inputs.split(size)]), labels))
    features, labels = (torch.cat(parts) for parts in zip(*seen, strict=True))
    head = classifier.head
    weight, bias = logistic_regression(features, labels, head.weight.flatten(1), head.bias, emphasis)
    head.weight.copy_(weight.view_as(head.weight))
    if head.bias is not None:
        head.bias.copy_(bias)
    return cross_entropy(_scores(features, classifier), labels)


def _scores(features: Tensor, classifier: Classifier) -> Tensor:
    head = classifier.head
    return pad(linear(features, head.weight.flatten(1), head.bias), (int(len(head.weight) == 1), 0))
