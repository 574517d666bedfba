"""What the PACS experiments share: a fine-tuned ResNet-18, and quick tests of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor

from benchmarks.research.common import data
from skindeep.core.folders import Json
from skindeep.core.hardware import autocast, pick_device
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import ImageSet, open_data
from skindeep.data.reader import to_float
from skindeep.learn.adaptation import assign_labels
from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.learn.trainer import Trainer
from skindeep.models.classifier import Classifier
from skindeep.workflows.train import Plan, merge_config, prepare

MODEL = "timm:resnet18.tv_in1k"  # torchvision's weights, as in the published runs


@cache
def domain(name: str, limit: int | None = None) -> ImageSet:
    images = open_data(data(f"pacs-112-{name}.parquet"))
    return images.split(limit, 0)[0] if limit else images


def trained(sources: Sequence[ImageSet], config: Json) -> Trainer:
    loop = prepare(Plan(MODEL, sources, *merge_config(config, {})), pick_device(None), Ranks()).loop
    while loop.trainer.step < loop.trainer.settings.length:
        loop.take_step()
    return loop.trainer


def delivered(trainer: Trainer, recalibrate: bool) -> Classifier:
    """The model, with BatchNorm's statistics as training left them, or measured anew on plain images."""
    trainer.settings = replace(trainer.settings, recalibrate=recalibrate)
    with autocast(trainer.device, trainer.objective.precision):
        return trainer.snapshot()


def held(images: ImageSet, preprocess: Preprocess) -> Store:
    return Store([images], preprocess, pick_device(None))


@torch.no_grad()
def accuracy(model: Classifier, store: Store, precision: str, change: Callable[[Tensor], Tensor] = to_float) -> float:
    """In the precision of training, which halves the time. `change` takes 8-bit pixels to floats."""
    assign_labels(model, store)
    batches = store.fetch(np.array_split(np.arange(len(store)), max(1, len(store) // 32)))
    with autocast(store.device, precision):
        return sum(int((model(change(pixels)).argmax(1) == labels).sum()) for pixels, labels, _ in batches) / len(store)
