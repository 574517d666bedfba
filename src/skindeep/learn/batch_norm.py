"""BatchNorm's statistics: leaving the frozen ones alone, and measuring the others anew."""

from collections.abc import Collection, Iterable
from itertools import pairwise

import torch
from torch import Tensor

from skindeep.models.classifier import Classifier
from skindeep.models.layers import batch_norms, first_convolution


def frozen_norms(classifier: Classifier, every: bool = False) -> list[str]:
    """The names of the BatchNorm layers that the user froze, in any of the usual ways, or of `every` one."""
    network, frozen = classifier.network, []
    norms = set(batch_norms(network))
    network.train()  # a network may keep some in evaluation mode here
    for name, layer in network.named_modules():
        if layer in norms:
            learns = [weight.requires_grad for weight in layer.parameters()]
            is_fixed = layer.momentum == 0 or (learns and not any(learns))
            if every or is_fixed or not layer.training or name in classifier.left_in_eval:
                frozen.append(name)
    network.eval()
    return frozen


def first_weights(classifier: Classifier) -> list[str]:
    """The trainable ones of the first convolution and of its BatchNorm, whose change moves every later feature."""
    network = classifier.network
    first = first_convolution(network)
    if first is None or first[0] in classifier.behavior.heads:
        return []
    layers = [(name, layer) for name, layer in network.named_modules() if list(layer.parameters(recurse=False))]
    norms = [after for (name, _), after in pairwise(layers) if name == first[0] and after[1] in batch_norms(network)]
    named = (entry for name, layer in (first, *norms) for entry in layer.named_parameters(name))
    return [name for name, weight in named if weight.requires_grad]


def recalibrate(model: Classifier, frozen: Collection[str], batches: Iterable[Tensor]) -> None:
    """`model` is in evaluation mode, and `batches` are normalized."""
    spared = {model.network.get_submodule(name) for name in frozen}
    momenta = {norm: norm.momentum for norm in batch_norms(model) if norm not in spared}
    for norm in momenta:
        norm.reset_running_stats()
        norm.train().momentum = None
    with torch.no_grad():
        for inputs in batches if momenta else ():
            model.logits(inputs)
    for norm, momentum in momenta.items():
        norm.eval().momentum = momentum
