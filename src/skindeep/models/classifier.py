"""A network together with everything needed to feed it and to read its answer."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import FrozenInstanceError, dataclass, field, replace
from itertools import chain
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from skindeep.core.errors import blame_input, require
from skindeep.core.folders import Json
from skindeep.core.hardware import seeded
from skindeep.core.messages import warn
from skindeep.core.preprocess import Preprocess
from skindeep.core.pseudonyms import TrainingSubjects
from skindeep.models.behavior import Behavior, observe
from skindeep.models.class_names import find_name
from skindeep.models.layers import Layer, listening, set_layout, with_new_heads
from skindeep.models.outputs import scores_in

Task = Literal["single-label", "multi-label"]
Hashes = np.ndarray  # a row for each image, as `copies` defines it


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
    architecture: Json  # enough to build the network again, without its weights
    preprocess: Preprocess | None = None
    classes: list[str] | None = None
    history: History = field(default_factory=History)
    trained: bool = True
    headless: bool = False
    code: dict[str, bytes] = field(default_factory=dict)  # the user's files that define the network
    task: Task | None = None
    output: str | None = None  # which of several holds the scores
    warnings: tuple[str, ...] = ()  # raised while it was loaded
    left_in_eval: frozenset[str] = frozenset()  # the layers that its author froze with `eval`
    training_hashes: Hashes | None = None  # None if its training images are unknown
    training_subjects: TrainingSubjects | None = None
    unknown_normalization: str | None = None  # the refusal, unless the user gives a mean or std
    device: torch.device | None = None  # where it runs, if that is not for us to choose

    @property
    def is_export(self) -> bool:
        return self.architecture.get("kind") == "export"


_FROM_LOADED = (
    *("architecture", "code", "classes", "history", "training_hashes", "training_subjects"),
    *("trained", "headless", "task", "warnings", "left_in_eval"),
)
_REPLACEABLE = ("name", "preprocess", "behavior", "finding", "not_recommended", *_FROM_LOADED)


class Classifier(nn.Module):
    """Takes RGB or gray floats in [0, 1] at its own size, and gives one logit per class.

    Its weights may be trained and moved, but its facts are fixed: a change gives a new classifier.
    """

    name: str
    network: nn.Module
    preprocess: Preprocess
    architecture: Json
    code: dict[str, bytes]
    classes: list[str] | None
    history: History
    training_hashes: Hashes | None
    training_subjects: TrainingSubjects | None
    trained: bool
    headless: bool
    task: Task | None
    warnings: tuple[str, ...]
    left_in_eval: frozenset[str]
    behavior: Behavior
    finding: int | None  # the only output that is read
    not_recommended: str | None  # why `harden` advises against it
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, loaded: Loaded, preprocess: Preprocess) -> None:
        super().__init__()
        vars(self).update({key: getattr(loaded, key) for key in _FROM_LOADED}, finding=None, not_recommended=None)
        vars(self).update(name=name, preprocess=preprocess, behavior=Behavior(output=loaded.output))
        self.add_module("network", loaded.network)
        for key, values in (("mean", preprocess.mean), ("std", preprocess.std)):
            self.register_buffer(key, torch.tensor(values).view(-1, 1, 1), persistent=False)

    def __setattr__(self, key: str, value: object) -> None:
        if key in (*_REPLACEABLE, "network") or isinstance(getattr(Classifier, key, None), property):
            raise FrozenInstanceError(f"A classifier's {key} cannot be set. Give it when the model is loaded.")
        super().__setattr__(key, value)  # type: ignore[arg-type]

    def replacing(self, **facts: object) -> "Classifier":
        """The same network, not a copy, with other facts such as `classes` or `history`."""
        if fixed := facts.keys() - _REPLACEABLE:
            raise TypeError(f"Cannot replace {', '.join(sorted(fixed))}.")
        preprocess = facts.get("preprocess", self.preprocess)
        if any(getattr(preprocess, key) != getattr(self.preprocess, key) for key in ("shape", "mean", "std")):
            raise TypeError("Cannot replace the shape or the normalization that preprocess gives.")
        changed = Classifier(self.name, Loaded(self.network, self.architecture), self.preprocess)
        vars(changed).update({key: vars(self)[key] for key in _REPLACEABLE} | facts, training=self.training)
        changed._buffers = self._buffers  # `to` on either moves the network, so it must move both their means
        return changed

    @property
    def device(self) -> torch.device:
        return self.mean.device

    @property
    def outputs(self) -> int:
        return 2 if self.finding is not None or self.behavior.width == 1 else self.behavior.width

    @property
    def multi_label(self) -> bool:
        return self.task == "multi-label"

    @property
    def independent(self) -> bool:
        return self.behavior.independent

    @property
    def layout(self) -> torch.memory_format:
        return self.behavior.layout

    @property
    def head(self) -> Layer:
        """The last linear layer or convolution to run on the way to the scores."""
        require(self.behavior.heads, f"{self.name} shows no linear layer or convolution that leads to its scores.")
        layer = self.network.get_submodule(self.behavior.heads[-1])
        assert isinstance(layer, Layer)
        return layer

    def with_new_head(self, classes: Sequence[str]) -> "Classifier":
        """A copy whose head is drawn at random, with an output for each of `classes`."""
        advice = f"Cannot give the model a new head. Build it with {len(classes)} outputs."
        require(self.behavior.heads and len(self.head.weight) == self.behavior.width, advice)
        network = with_new_heads(self.network, self.behavior.heads, len(classes))
        loaded = Loaded(network, output=self.behavior.output, **{key: vars(self)[key] for key in _FROM_LOADED})
        loaded = replace(loaded, classes=list(classes), headless=False, task=None if self.multi_label else self.task)
        changed = settled(self.name, loaded, self.preprocess, self.device, advice)
        require(changed.outputs == len(classes), advice)
        return changed

    def for_finding(self, name: str) -> "Classifier":
        """One output of a multi-label model, as the two classes `no NAME` and `NAME`."""
        if self.behavior.width == 1:  # it scores the second class
            index = find_name(name, self.classes[1:], "--finding") if self.classes else 0
        else:
            require(
                self.task != "single-label",
                f"--finding is for multi-label models, and {self.name} chooses one class for each image. Drop it.",
            )
            require(self.classes, f"--finding needs the names of the outputs of {self.name}. Give --classes FILE.")
            index = find_name(name, self.classes or [], "--finding")
        return self.replacing(finding=index, classes=[f"no {name}", name], task="single-label")

    def in_layout(self, layout: torch.memory_format) -> "Classifier":
        set_layout(self.network, layout)
        return self.replacing(behavior=replace(self.behavior, layout=layout))

    def require_precision(self, precision: str) -> None:
        require(
            precision in ("auto", "fp32") or self.architecture.get("kind") != "export",
            f"{self.name} is an export, which runs in the precision that it was saved in. "
            f"Drop --precision {precision}.",
        )

    def normalize(self, images: Tensor) -> Tensor:
        return (images - self.mean).div_(self.std)

    def denormalize(self, inputs: Tensor) -> Tensor:
        return inputs * self.std + self.mean

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.normalize(images))

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """What enters the head, and the logits."""
        with listening(self.head, to_input=True) as heard:
            logits = self(images)
        return heard[-1], logits

    def pooled(self, features: Tensor) -> Tensor:
        """What enters the head, averaged over any positions."""
        features = features.movedim(-1, 1) if isinstance(self.head, nn.Linear) else features
        return features.float().reshape(*features.shape[:2], -1).mean(2)

    def logits(self, inputs: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        """Logits for normalized inputs, with `weights` standing in for the network's own if given."""
        inputs = (inputs.flip(1) if self.preprocess.bgr else inputs).contiguous(memory_format=self.layout)
        returned = self.network(inputs) if weights is None else functional_call(self.network, weights, inputs)
        # `len` would fix the batch size of an export.
        scores = scores_in(returned, self.behavior.output, inputs.shape[0]).float()
        if self.finding is not None:
            scores = scores[:, self.finding, None]
        if self.behavior.gives_probabilities:
            if scores.shape[1] == 1:
                return _log(torch.cat([1 - scores, scores], 1))
            return _log(scores) - _log(1 - scores) if self.multi_label else _log(scores)
        logits = torch.cat([torch.zeros_like(scores), scores], 1) if scores.shape[1] == 1 else scores
        return logits if torch.compiler.is_exporting() else _with_finite_masks(logits)

    def fingerprint(self) -> str:
        facts = (self.preprocess.describe(), self.classes, self.architecture, self.code)
        chosen = tuple(choice for choice in (self.behavior.output, self.finding) if choice is not None)
        digest = hashlib.sha256(repr(facts + chosen).encode())
        for value in self.network.state_dict().values():
            if isinstance(value, Tensor):
                digest.update(value.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:32]


def _log(probabilities: Tensor) -> Tensor:
    return probabilities.clamp(min=1e-30).log()


def _with_finite_masks(logits: Tensor) -> Tensor:
    """A class masked by -inf keeps its probability of 0. A row with NaN, +inf or only -inf stays non-finite."""
    highest = logits.detach().amax(1, keepdim=True)
    return torch.where(logits == -torch.inf, highest - highest.abs() - 1e4, logits)


def settled(name: str, loaded: Loaded, preprocess: Preprocess, device: torch.device, advice: str = "") -> Classifier:
    """A classifier on `device`, in evaluation mode, that has been tried on a few images. `advice` follows a failure."""
    classifier = Classifier(name, loaded, preprocess)
    with blame_input(f"Cannot put the model on {device} in evaluation mode"):
        classifier.to(device).float().eval()
    channels, height, width = preprocess.shape
    failure = f"The model fails on images of {height}x{width} pixels with {channels} channel(s). {advice}"
    with torch.no_grad(), seeded(0, device), blame_input(failure.rstrip(". ")):
        trial = classifier.normalize(torch.rand(3, *preprocess.shape, device=device))
        count = len(loaded.classes) if loaded.classes else None
        behavior, warnings = observe(loaded.network, trial, loaded.output, count, loaded.is_export)
    if loaded.architecture.get("normalizes"):  # our own export, whose logits may never leave [0, 1]
        behavior = replace(behavior, gives_probabilities=False)
    task = loaded.task or (
        "single-label" if behavior.is_softmax else "multi-label" if behavior.ends_in_sigmoids else None
    )
    return classifier.replacing(behavior=behavior, task=task, warnings=(*loaded.warnings, *map(warn, warnings)))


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
