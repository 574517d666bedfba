"""A network together with everything needed to feed it and to read its answer."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, dataclass, field
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from skindeep.core.errors import InputError, blame_input, is_out_of_memory, require, some, unknown
from skindeep.core.hardware import seeded
from skindeep.core.preprocess import Preprocess
from skindeep.models.layers import find_head, listening, tracing


@dataclass(frozen=True)
class History:
    """What the training of these weights perturbed. `complete` is false if part of it is unknown."""

    perturbs: tuple[str, ...] = ()
    complete: bool = False

    def trained_on(self, cues: frozenset[str]) -> bool | None:
        return True if cues & set(self.perturbs) else False if self.complete else None

    def adding(self, cues: frozenset[str]) -> "History":
        return History(tuple(sorted(cues | set(self.perturbs))), self.complete)


@dataclass
class Loaded:
    """What a form of MODEL knows about itself."""

    network: nn.Module
    architecture: dict[str, Any]  # enough to build the network again, without its weights
    preprocess: Preprocess | None = None
    classes: list[str] | None = None
    history: History = field(default_factory=History)
    trained: bool = True
    headless: bool = False
    code: dict[str, bytes] = field(default_factory=dict)  # the user's files that define the network


def scores_in(output: Any) -> Tensor:
    """The class scores among all that a network returns."""
    if isinstance(output, Mapping):
        require(
            "logits" in output or len(output) == 1,
            f"The model returns {some(output)}. Return the class scores alone, or under the key 'logits'.",
        )
        output = output["logits"] if len(output) > 1 else next(iter(output.values()))
    output = getattr(output, "logits", output)
    scores: Tensor = output[0] if isinstance(output, tuple | list) else output
    return scores


class Classifier(nn.Module):
    """Takes floats in [0, 1] at its own size, and gives one logit per class."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, loaded: Loaded, preprocess: Preprocess) -> None:
        super().__init__()
        self.name, self.network, self.preprocess = name, loaded.network, preprocess
        self.architecture, self.code, self.classes = loaded.architecture, loaded.code, loaded.classes
        self.history, self.trained, self.headless = loaded.history, loaded.trained, loaded.headless
        self.outputs, self.gives_probabilities, self.independent = 0, False, True
        self.layout = torch.contiguous_format
        self.multi_label = False
        self.finding: int | None = None
        for key, values in (("mean", preprocess.mean), ("std", preprocess.std)):
            self.register_buffer(key, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def replacing(self, **facts: object) -> "Classifier":
        """The same network, not a copy, with other `classes`, `history`, `trained` or `headless`."""
        changed = copy(self)
        vars(changed).update(facts)
        return changed

    def for_finding(self, name: str) -> "Classifier":
        """One output of a multi-label model, as the two classes `no NAME` and `NAME`."""
        if name not in (self.classes or []):
            raise unknown("finding", name, self.classes or [])
        index = (self.classes or []).index(name)
        return self.replacing(finding=index, classes=[f"no {name}", name], outputs=2, multi_label=False)

    def require_precision(self, precision: str) -> None:
        require(
            precision == "fp32" or self.architecture["kind"] != "export",
            f"{self.name} is an export, which runs in the precision that it was saved in. Drop --precision.",
        )

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What enters the head, and the logits."""
        with listening(find_head(self.network, self.outputs if self.outputs > 2 else None)[1], to_input=True) as heard:
            logits = self(images)
        return heard[-1], logits

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean).div_(self.std)

    def denormalize(self, inputs: Tensor) -> Tensor:
        return inputs * self.std + self.mean

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.normalize(images))

    def logits(self, inputs: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        """Logits for normalized inputs, with `weights` standing in for the network's own if given."""
        scores = self._scores(inputs, weights).float()
        if self.finding is not None:
            scores = scores[:, self.finding, None]
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores if self.gives_probabilities else torch.zeros_like(scores), scores], 1)
        return scores.clamp(min=1e-30).log() if self.gives_probabilities else scores

    def _scores(self, inputs: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        inputs = inputs.contiguous(memory_format=self.layout)
        output = self.network(inputs) if weights is None else functional_call(self.network, weights, inputs)
        scores = scores_in(output)
        count = inputs.shape[0]  # `len` would fix the batch size of an export
        if scores.ndim < 2 and count == 1:  # a `squeeze` took the batch away
            scores = scores.reshape(1, -1)
        if not scores.is_floating_point() or scores.shape[0] != count or scores.shape[2:].numel() != 1:
            raise InputError(
                f"The model must give a float score for each image and class; for {count} images it gave "
                f"{scores.dtype} of shape {tuple(scores.shape)}."
            )
        return scores.reshape(count, -1)

    def settle(self, device: torch.device) -> None:
        """Move to `device` in evaluation mode, and learn from a few trial images how the network behaves."""
        with blame_input(f"Cannot put the model on {device} in evaluation mode"):
            self.to(device).float().eval()
        shape = self.preprocess.shape
        with torch.no_grad(), seeded(0, device):
            trial = self.normalize(torch.rand(3, *shape, device=device))
            with blame_input(f"The model fails on images of {'x'.join(map(str, shape))}. Check --size"):
                scores = self._try_channels_last(trial[:2])
                self.independent = torch.allclose(self._scores(trial[::2])[0], scores[0], 1e-2, 1e-3, equal_nan=True)
            self.gives_probabilities = self._are_probabilities(scores, trial[:2])
        self.outputs = max(2, scores.shape[1])

    def _are_probabilities(self, scores: Tensor, trial: Tensor) -> bool:
        if not ((scores >= 0) & (scores <= 1)).all():
            return False
        if scores.shape[1] > 1:
            return bool(((scores.sum(1) - 1).abs() < 1e-3).all())
        # A single logit may lie in [0, 1] by chance. Then it comes straight from the last layer,
        with tracing(self.network) as ran:
            scores = self._scores(trial)
        if ran and torch.equal(ran[-1][1].flatten(), scores.flatten()):
            return False
        # or, where we cannot see the layers, leaves that range for inputs far out in some direction.
        extremes = torch.cat([trial, trial - trial.mean(), torch.ones_like(trial[:1])]) * 1e3
        extreme = self._scores(torch.cat([extremes, -extremes]))
        return not ((extreme < 0) | (extreme > 1)).any()

    def _try_channels_last(self, trial: Tensor) -> Tensor:
        """Channels-last is faster, but breaks networks that call `view` on a feature map."""
        try:
            self.set_layout(torch.channels_last)
            return self._scores(trial)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            self.set_layout(torch.contiguous_format)
            return self._scores(trial)

    def set_layout(self, layout: torch.memory_format) -> None:
        self.layout = layout
        for weight in self.network.parameters():
            if weight.ndim == 4:
                weight.data = weight.data.to(memory_format=layout)

    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((asdict(self.preprocess), self.classes, self.architecture, self.code)).encode())
        for value in self.network.state_dict().values():
            if isinstance(value, Tensor):
                digest.update(value.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:32]


def settled(name: str, loaded: Loaded, preprocess: Preprocess, device: torch.device) -> Classifier:
    """A classifier on `device`, in evaluation mode, that has been tried on a few images."""
    classifier = Classifier(name, loaded, preprocess)
    classifier.settle(device)
    return classifier


@contextmanager
def borrowed(module: object) -> Iterator[None]:
    """Give a caller's module back as it came: mode, device, dtype, memory format and weights."""
    modules = list(module.modules()) if isinstance(module, nn.Module) else []
    modes = [part.training for part in modules]
    buffers = [(part, name, value) for part in modules for name, value in part._buffers.items() if value is not None]
    weights = [(p, p.data, p.grad) for p in chain.from_iterable(part.parameters(recurse=False) for part in modules)]
    for part, name, value in buffers:
        part._buffers[name] = value.clone()  # some layers update theirs even in evaluation mode
    for weight, _, _ in weights:
        weight.grad = None
    try:
        yield
    finally:
        # Through `train`, since a module may do more there than set a flag. Parents come first.
        for part, training in zip(modules, modes, strict=True):
            if part.training != training:
                part.train(training)
        for part, name, value in buffers:
            part._buffers[name] = value
        for weight, data, grad in weights:
            weight.data = data
            weight.grad = grad
