"""What a probe is. Each is a dataclass whose fields are the keys of its SPEC."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import to_device
from skindeep.core.specs import options_of
from skindeep.data.reader import to_float
from skindeep.measure.observations import Predictions
from skindeep.measure.statistics import paired, proportion
from skindeep.models.classifier import Classifier
from skindeep.transforms.fourier import apply_mask

Shape = tuple[int, int, int]
Alter = Callable[[Tensor, np.ndarray], Tensor]  # images, and a digest of each to key any randomness on


@dataclass(frozen=True)
class Held:
    """The audit's sample of images, in random order."""

    pixels: Tensor
    truth: np.ndarray
    device: torch.device
    seed: int

    def images(self, positions: np.ndarray) -> Tensor:
        return to_float(to_device(self.pixels[positions], self.device))


class Trial(NamedTuple):
    """One condition on some of the held images. `render` takes a slice of `positions`."""

    condition: str
    positions: np.ndarray
    render: Callable[[slice], Tensor]
    donors: np.ndarray | None = None
    shown: bool = True


class Probe:
    # The kinds of perturbation in training that would make this probe no evidence.
    resembles: ClassVar[frozenset[str]] = frozenset()

    def settings(self, shape: Shape) -> dict[str, Any]:
        """The options in a form that is equal for equal probes."""
        return options_of(self)

    def adapt(self, classifier: Classifier) -> Classifier:
        return classifier

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        """For each figure that audits are compared on, its path in `audit.json` and its value for each image."""
        raise NotImplementedError

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        raise NotImplementedError


def accuracy_and_drop(correct: np.ndarray, clean: np.ndarray) -> dict[str, Any]:
    return proportion(correct).named("accuracy") | paired(clean - correct).named("drop", "drop_interval")


def accuracy_series(predictions: Predictions, condition: str, *path: str) -> dict[tuple[str, ...], np.ndarray]:
    correct = predictions.correct(condition)
    return {(*path, "accuracy"): correct, (*path, "drop"): predictions.correct() - correct}


class Alteration(Probe):
    """Changes every image once, as it streams by."""

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        raise NotImplementedError

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        return accuracy_series(predictions, spec, "probes", spec)

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        return accuracy_and_drop(predictions.correct(spec), predictions.correct())


class Filter(Alteration):
    """A Fourier mask. These probes make up the gap."""

    def gains(self, shape: Shape) -> Tensor:
        raise NotImplementedError

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        masks = self.gains(shape).to(device)
        if len(masks) == 1:
            return lambda images, _: apply_mask(images, masks)
        return lambda images, keys: apply_mask(images, masks[to_device(torch.from_numpy(keys % len(masks)), device)])


@dataclass(frozen=True)
class SampleProbe(Probe):
    """Needs many passes, so it runs on a random sample of at most `images` images."""

    images: int | None = None

    def __post_init__(self) -> None:
        require(self.images is None or self.images >= 1, f"images must be at least 1, found {self.images}.")

    def sample_size(self, shape: Shape) -> int:
        return self.images or min(10_000, max(100, 500 * 224**2 // (shape[1] * shape[2])))

    def trials(self, held: Held, spec: str) -> list[Trial]:
        raise NotImplementedError


def altered(held: Held, condition: str, alter: Callable[[Tensor], Tensor], shown: bool = True) -> Trial:
    positions = np.arange(len(held.pixels))
    return Trial(condition, positions, lambda part: alter(held.images(positions[part])), shown=shown)
