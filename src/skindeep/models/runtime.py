"""How a frozen network runs. The route is chosen here, by one rule.

A `precision` that the user names is obeyed. Under `auto`, clean predictions are float32's. All other work may go to a
faster copy, in bf16 where the hardware has it, if that copy answers a few images as the model does.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from skindeep.core.hardware import autocast, has_native_bf16
from skindeep.models.classifier import Classifier
from skindeep.models.layers import batch_norms, set_layout

_LEAST_SIDE = 64  # smaller images gain nothing from a copy
_LEAST_PRODUCT = 1 << 24  # multiplications. Below that, oneDNN's setup costs more than it saves.
_TOLERANCES = {"fp32": 1e-4, "bf16": 0.02}  # of the mean change of the probabilities


class Route(NamedTuple):
    classifier: Classifier
    precision: str  # what a result records

    def logits(self, images: Tensor) -> Tensor:
        with running(self.classifier.device, self.precision):
            return self.classifier(images)


def exact_precision(asked: str) -> str:
    """That of clean predictions."""
    return "fp32" if asked == "auto" else asked


def quick_precision(asked: str, device: torch.device) -> str:
    """That of features, and of answers that are only set against each other."""
    return "bf16" if asked == "auto" and has_native_bf16(device) else exact_precision(asked)


def quickest(classifier: Classifier, asked: str, images: Tensor, exact: bool = False) -> Route:
    """The fastest route that answers `images` as the model does. With `exact`, it rounds no more than the model."""
    usual = Route(classifier, exact_precision(asked))
    if asked != "auto" or classifier.architecture.get("kind") == "export" or min(images.shape[2:]) < _LEAST_SIDE:
        return usual
    precision = usual.precision if exact else quick_precision(asked, classifier.device)
    if precision == "fp32" and not batch_norms(classifier):
        return usual
    with suppress(Exception):  # the user's code may not be copied, or have a step that bf16 lacks
        quick = Route(_folded(classifier, precision), precision)
        change = (quick.logits(images).softmax(1) - usual.logits(images).softmax(1)).abs().sum(1).mean() / 2
        return quick if change < _TOLERANCES[precision] else usual
    return usual


@contextmanager
def running(device: torch.device, precision: str) -> Iterator[None]:
    """Every pass of a frozen network goes inside this."""
    precision = exact_precision(precision)
    is_wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    products = _ProductsInOneDNN() if is_wide and precision == "fp32" else nullcontext()
    with torch.no_grad(), autocast(device, precision), products:
        yield


def _folded(classifier: Classifier, precision: str) -> Classifier:
    """A copy with each BatchNorm folded into its convolution, if torch can trace it."""
    from torch.fx.experimental.optimization import fuse

    copy = deepcopy(classifier)
    with suppress(Exception):
        copy._modules["network"] = fuse(copy.network, inplace=True) if batch_norms(copy) else copy.network
    set_layout(copy.network.bfloat16() if precision == "bf16" else copy.network, classifier.layout)
    return copy


class _ProductsInOneDNN(TorchFunctionMode):
    """torch gives float32 linear layers to MKL, which runs at half of oneDNN's speed on AMD's CPUs with AVX-512."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and len(args) == 3 and _is_large_and_plain(*args[:2]):
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))


def _is_large_and_plain(inputs: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"):
        return False
    is_plain = all(
        type(x) in (Tensor, torch.nn.Parameter) and x.dtype == torch.float32 and x.layout == torch.strided
        for x in (inputs, weight)
    )
    return is_plain and weight.ndim == 2 and inputs.numel() * len(weight) >= _LEAST_PRODUCT
