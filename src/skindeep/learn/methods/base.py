"""What a training method is. Each is a dataclass whose fields are the keys of its SPEC."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypedDict

import torch
from torch import Tensor, nn

from skindeep.learn.ranks import Ranks
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

# A random linear filter changes all of these, so no probe of them is independent of it.
FILTER_CUES = frozenset({"color", "texture", "spectrum", "low-pass"})
MAX_FACTOR = 1_000_000_000  # for the weight of a term in a loss


class TrainingSize(NamedTuple):
    images: int
    cells: int  # the pairs of a class and a group that occur


class Defaults(TypedDict, total=False):
    recalibrate: bool
    average: float
    crop: float


class Context(NamedTuple):
    classifier: Classifier
    draws: Draws
    autocast: torch.autocast  # for the network alone; augmentation stays in float32
    cells: Tensor | None = None  # of each image, for a method that needs groups
    ranks: Ranks = Ranks()
    objects: Tensor | None = None  # each image's mask, for a method that needs masks
    targets: Tensor | None = None  # probabilities that stand in for the labels, where some of those are guesses
    unlabelled: int = 0  # how many of the last images


class Loss(Protocol):
    def __call__(self, inputs: Tensor, labels: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor: ...


@dataclass(frozen=True)
class Views:
    """How many versions of each image a step sees, and what is asked of them."""

    count: int = 1
    consistency: float = 0.0
    chained: bool = False  # make the later views from the first, not from the image
    with_original: bool = False  # the first view is the image itself
    supervise_all: bool = False  # cross-entropy on every view, not only the first


class Method:
    has_own_optimizer = False  # if not, the `digits` network gets its published one
    per_image = True  # if each image gets draws of its own, all views can be made in one call
    samples_evenly = False  # every pair of a class and a group comes up equally often
    needs_groups = False
    suits_graph = True  # its step never waits for the host
    careful_if_pretrained = False  # the default of the setting `careful`

    def needs_masks(self) -> bool:
        return False

    def sparing(self, original: Tensor, changed: Tensor, draws: Draws) -> Tensor:
        """`changed`, with the original of each image that must stay as it is."""
        return changed

    def careful(self) -> "Method":
        """Its form under the setting `careful`."""
        return self

    def perturbs(self) -> frozenset[str]:
        """The kinds of change that it trains on. Probes that resemble them are marked `trained_on`."""
        return frozenset()

    def views(self) -> Views:
        return Views()

    def defaults(self) -> Defaults:
        """Settings that suit it, which the user's override."""
        return {}

    def attach(self, classifier: Classifier, size: TrainingSize) -> nn.Module | None:
        """Build any state of its own. That is trained, and saved in checkpoints."""
        return None

    def restage(self, inputs: Tensor, context: Context) -> Tensor:
        """Change normalized images before any crop or flip, while marks and masks are in their places."""
        return inputs

    def substitute(self, inputs: Tensor, labels: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Put other images into the batch. This comes before any method's `loss`, so all see the same labels."""
        return inputs, labels

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        """Make a view of normalized images."""
        return inputs

    def loss(self, inner: Loss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        return inner(inputs, labels)

    def image_weights(self, losses: Tensor, context: Context) -> Tensor:
        """For a method that needs groups: the factor of each image's cross-entropy in the mean."""
        raise NotImplementedError

    def is_due(self, step: int) -> bool:
        """Whether `run_round` comes before this step."""
        return False

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        raise NotImplementedError


class PixelMethod(Method):
    """An augmentation that works on pixels in [0, 1] rather than on normalized values."""

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return context.classifier.normalize(self.repaint(context.classifier.denormalize(inputs), context.draws))

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        raise NotImplementedError
