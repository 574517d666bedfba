"""The settings of a run: the keys of a `--config` file, their defaults, and the learning-rate schedule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from torch import nn

from skindeep.core.errors import require
from skindeep.core.hardware import check_seed
from skindeep.core.preprocess import MAX_SIDE
from skindeep.core.specs import build, require_within
from skindeep.learn.methods.recipe import Recipe
from skindeep.models.classifier import Classifier

MAX_STEPS = 100_000_000
MAX_BATCH = 1 << 20  # images
MAX_BATCH_VALUES = 1 << 31  # in all views of one process's images
_MAX_MILESTONES = 30
_PRETRAINED_WEIGHTS = 500_000
_UNTRAINED_RATE, _TRAINED_RATE = 1e-3, 1e-4
# Xu et al.'s protocol for the `digits` network.
DIGITS_PROTOCOL = {"optimizer": "adam", "lr": 1e-4, "weight_decay": 0.0, "schedule": "constant", "warmup": 0}
# At its constant rate the last weights swing by several points on other domains, and their average does not.
_DIGITS_AVERAGE = 0.05


@dataclass(frozen=True)
class Settings:
    method: str = "randconv"
    seed: int = 0
    steps: int | None = None
    epochs: float | None = None
    batch_size: int = 32
    precision: str = "auto"
    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    lr: float = _UNTRAINED_RATE
    momentum: float = 0.9
    nesterov: bool = False
    weight_decay: float = 0.01
    schedule: Literal["constant", "cosine", "step"] = "cosine"
    milestones: tuple[float, ...] = ()  # shares of the run at which the `step` schedule divides the rate by 10
    warmup: int | None = None  # steps; by default a twentieth of the run
    warmup_lr: float | None = None  # a fixed rate for the warm-up, in place of a linear rise
    filters: tuple[str, ...] = ()  # train on the union of these filtered copies of the data
    shift: int = 0
    crop: float = 1.0
    flip: bool = False
    average: float = 0.0  # the horizon of the moving average of weights, as a share of the run
    keep_start: float = 0.0  # the share of the starting weights in those delivered
    recalibrate: bool = False
    val_every: int | None = None
    cuda_graph: bool | None = None
    careful: bool = False  # keep BatchNorm's statistics and the first layer, and by default fit the head first
    fit_head: bool = False
    teacher_size: int | None = None
    turn: bool = False

    def __post_init__(self) -> None:
        for key in ("steps", "epochs", "batch_size", "lr", "val_every", "warmup_lr", "crop"):
            value = getattr(self, key)
            require(value is None or value > 0, f"{key} must be above zero, found {value}.")
        check_seed(self.seed)
        require_within(self, 0, MAX_STEPS, "steps", "epochs", "warmup", "val_every")
        require_within(self, 1, MAX_BATCH, "batch_size")
        require_within(self, 1e-37, 1e37, "lr", "warmup_lr")  # what float32 holds
        require_within(self, 0, 1_000_000, "weight_decay")
        require_within(self, 0, MAX_SIDE, "shift")
        require_within(self, 1, MAX_SIDE, "teacher_size")
        require_within(self, 0, 1, "momentum", "crop", "average", "keep_start")
        require(len(self.milestones) <= _MAX_MILESTONES, f"There may be at most {_MAX_MILESTONES} milestones.")
        require(all(0 < share < 1 for share in self.milestones), "milestones are shares of the run, between 0 and 1.")
        require(bool(self.milestones) == (self.schedule == "step"), 'milestones and schedule = "step" go together.')
        require(not self.nesterov or (self.optimizer == "sgd" and self.momentum), "nesterov needs sgd with momentum.")

    @property
    def length(self) -> int:
        return self.steps or 0

    def head_steps(self, images: int) -> int:
        """How many batches the head is fitted on: a tenth of the run, within limits."""
        fewest, most = (math.ceil(count / self.batch_size) for count in (min(images, 256), 16_384))
        return min(most, max(fewest, self.length // 10)) if self.fit_head else 0

    def rate(self, step: int) -> float:
        warmup = self.warmup or 0
        if step < warmup:
            return self.warmup_lr or self.lr * (step + 1) / warmup
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * (step - warmup) / (self.length - warmup))) / 2
        return self.lr / 10 ** sum(step >= round(share * self.length) for share in self.milestones)


def check_settings(given: Mapping[str, object]) -> Settings:
    require(not ("steps" in given and "epochs" in given), "Give either steps or epochs, not both.")
    return build(Settings, given, "the settings")


def _is_untrained_digits(classifier: Classifier) -> bool:
    return classifier.architecture.get("name") == "digits" and not classifier.trained


def count_weights(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters())


def is_pretrained(classifier: Classifier) -> bool:
    """Whether its features are worth keeping. A small network, or one for tiny images, does better to relearn them."""
    is_large = count_weights(classifier) >= _PRETRAINED_WEIGHTS and max(classifier.preprocess.size) > 32
    return classifier.trained and is_large


def is_careful(given: Mapping[str, object], recipe: Recipe, classifier: Classifier) -> bool:
    return bool(given.get("careful", recipe.careful_if_pretrained and is_pretrained(classifier)))


def careful_rate(model: nn.Module) -> float:
    return float(f"{min(_TRAINED_RATE, max(1, count_weights(model)) ** -0.5 / 3):.1g}")


def model_defaults(
    given: Mapping[str, object], recipe: Recipe, classifier: Classifier
) -> tuple[dict[str, object], str]:
    """Also says why the learning rate is what it is."""
    if recipe.head_only:
        return {"fit_head": True}, "the default for a head"
    if is_careful(given, recipe, classifier):
        require(classifier.trained, "careful = true keeps what a model has learned, and this one is untrained.")
        reason = "the default for pretrained weights of this number"
        return {"careful": True, "fit_head": True, "lr": careful_rate(classifier), "average": 0.2}, reason
    if classifier.trained:
        return {"lr": _TRAINED_RATE}, "the default for trained weights"
    if _is_untrained_digits(classifier) and "optimizer" not in recipe.defaults:
        return dict(DIGITS_PROTOCOL), "as published for the digits network"
    return {}, "the default for untrained weights"


def resolve_settings(given: Mapping[str, object], recipe: Recipe, classifier: Classifier, images: int) -> Settings:
    """Fill in what was not given, from the method and the model, and turn epochs into steps."""
    defaults = model_defaults(given, recipe, classifier)[0]
    if defaults == DIGITS_PROTOCOL and given.get("schedule", "constant") == "constant":
        defaults["average"] = _DIGITS_AVERAGE
    if "steps" not in given and "epochs" not in given:
        defaults |= {"steps": 10_000} if _is_untrained_digits(classifier) else {"epochs": 10}
    settings = check_settings({**defaults, **recipe.defaults, **given})
    side = max(classifier.preprocess.size)
    require(settings.shift <= side, f"shift may be at most the images' side of {side} pixels, found {settings.shift}.")
    if settings.epochs is not None:
        per_epoch = images * max(1, len(settings.filters)) / settings.batch_size
        steps = max(1, math.ceil(settings.epochs * per_epoch))
        require(steps <= MAX_STEPS, f"A run may have at most {MAX_STEPS:,} steps, and these epochs make {steps:,}.")
        settings = replace(settings, steps=steps)
    warmup = settings.length // 20 if settings.warmup is None else settings.warmup
    return replace(settings, warmup=warmup, val_every=settings.val_every or math.ceil(settings.length / 10))
