"""The settings of a run: the keys of a `--config` file, their defaults, and the learning-rate schedule."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from skindeep.core.errors import require
from skindeep.core.hardware import check_seed
from skindeep.core.specs import build
from skindeep.learn.methods.recipe import Recipe
from skindeep.models.classifier import Classifier

MAX_STEPS = 100_000_000
# Xu et al.'s protocol for the `digits` network.
DIGITS_PROTOCOL = {"optimizer": "adam", "lr": 1e-4, "weight_decay": 0.0, "schedule": "constant", "warmup": 0}


@dataclass(frozen=True)
class Settings:
    method: str = "randconv"
    seed: int = 0
    steps: int | None = None
    epochs: float | None = None
    batch_size: int = 32
    precision: str = "auto"
    optimizer: Literal["adam", "adamw", "sgd"] = "adamw"
    lr: float = 1e-3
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

    def __post_init__(self) -> None:
        for key in ("steps", "epochs", "batch_size", "lr", "val_every", "warmup_lr", "crop"):
            value = getattr(self, key)
            require(value is None or value > 0, f"{key} must be above zero, found {value}.")
        check_seed(self.seed)
        for key in ("weight_decay", "warmup", "shift"):
            require((getattr(self, key) or 0) >= 0, f"{key} must be at least 0, found {getattr(self, key)}.")
        for key in ("momentum", "crop", "average", "keep_start"):
            require(0 <= getattr(self, key) <= 1, f"{key} must lie between 0 and 1, found {getattr(self, key)}.")
        require(all(0 < share < 1 for share in self.milestones), "milestones are shares of the run, between 0 and 1.")
        require(bool(self.milestones) == (self.schedule == "step"), 'milestones and schedule = "step" go together.')
        require(not self.nesterov or (self.optimizer == "sgd" and self.momentum), "nesterov needs sgd with momentum.")
        require(self.length <= MAX_STEPS, f"A run may have at most {MAX_STEPS:,} steps, found {self.length:,}.")

    @property
    def length(self) -> int:
        return self.steps or 0

    def rate(self, step: int) -> float:
        warmup = self.warmup or 0
        if step < warmup:
            return self.warmup_lr or self.lr * (step + 1) / warmup
        if self.schedule == "cosine":
            return self.lr * (1 + math.cos(math.pi * (step - warmup) / (self.length - warmup))) / 2
        return self.lr / 10 ** sum(step >= round(share * self.length) for share in self.milestones)


def check_settings(given: Mapping[str, Any]) -> Settings:
    require(not ("steps" in given and "epochs" in given), "Give either steps or epochs, not both.")
    return build(Settings, given, "the settings")


def resolve_settings(given: Mapping[str, Any], recipe: Recipe, classifier: Classifier, images: int) -> Settings:
    """Fill in what was not given, from the method and the model, and turn epochs into steps."""
    is_digits = classifier.architecture.get("name") == "digits" and not classifier.trained
    defaults: dict[str, Any] = {"lr": 1e-4} if classifier.trained else {}
    if is_digits and not recipe.has_own_optimizer:
        defaults |= DIGITS_PROTOCOL
    if "steps" not in given and "epochs" not in given:
        defaults |= {"steps": 10_000} if is_digits else {"epochs": 10}
    settings = check_settings(defaults | recipe.defaults | dict(given))
    if settings.epochs is not None:
        per_epoch = images * max(1, len(settings.filters)) / settings.batch_size
        settings = replace(settings, steps=math.ceil(settings.epochs * per_epoch))
    return replace(
        settings,
        warmup=settings.length // 20 if settings.warmup is None else settings.warmup,
        val_every=settings.val_every or math.ceil(settings.length / 10),
    )
