"""How long a model will take on this device, from a few timed passes."""

import time
from collections.abc import Callable
from copy import deepcopy

import torch

from skindeep.core.hardware import autocast, seeded
from skindeep.learn.small_maps import quick_convolutions
from skindeep.measure.inference import Predictor
from skindeep.models.classifier import Classifier

_OVERHEAD = 1.3  # augmentation, the optimizer and decoding


def estimate_seconds(classifier: Classifier, precision: str, trained: int, audited: int) -> float:
    """For so many training views and so many audited ones."""
    model, device = deepcopy(classifier).eval(), classifier.mean.device
    images = torch.zeros(min(32, Predictor(model).batch_size), *model.preprocess.shape, device=device)

    def audit() -> None:
        Predictor(model).logits(images).sum().item()

    def train() -> None:
        with torch.enable_grad(), autocast(device, precision), quick_convolutions(device):
            total = model(images.clone().requires_grad_()).sum()
        total.backward()
        total.item()

    with seeded(0, device):
        return _OVERHEAD * (audited * _seconds(audit) + trained * _seconds(train)) / len(images)


def seconds_per_image(classifier: Classifier) -> float:
    """In float32 and in batches, without decoding."""
    predictor = Predictor(classifier)
    images = torch.zeros(min(32, predictor.batch_size), *classifier.preprocess.shape, device=classifier.device)
    return min(_seconds(lambda: predictor.logits(images).sum().cpu()) for _ in range(2)) / len(images)


def _seconds(work: Callable[[], object]) -> float:
    work()  # the first call builds plans
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def roughly(seconds: float) -> str:
    if seconds < 90:
        return "a minute or so" if seconds > 30 else "under a minute"
    return f"about {seconds / 60:.0f} minutes" if seconds < 5400 else f"about {seconds / 3600:.1f} hours"
