"""What a training method is. Each is a dataclass whose fields are the keys of its SPEC."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor, nn

from skindeep.learn.ranks import Ranks
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

MAX_FACTOR = 1_000_000_000  # for the weight of a term in a loss


class TrainingSize(NamedTuple):
    images: int
    cells: int  # the pairs of a class and a group that occur


class Defaults(TypedDict, total=False):
    recalibrate: bool
    average: float
    crop: float
    optimizer: str  # naming one also turns off the published protocol of the `digits` network


class Context(NamedTuple):
    classifier: Classifier
    draws: Draws
    autocast: torch.autocast  # for the network alone; augmentation stays in float32
    cells: Tensor | None = None  # of each image, for a method that needs groups
    ranks: Ranks = Ranks()
    objects: Tensor | None = None  # each image's mask, for a method that needs masks
    targets: Tensor | None = None  # probabilities that stand in for the labels, where some are pseudo-labels
    unlabelled: int = 0  # how many of the last images
    weights: dict[str, Tensor] | None = None  # that stand in for the network's own
    marks: Tensor | None = None  # as `objects`, for the square around each image's likeliest mark


InnerLoss = Callable[[Tensor, Tensor, Context], Tensor]  # from normalized images and their labels


@dataclass(frozen=True)
class Views:
    """How many versions of each image a step sees, and what is asked of them."""

    count: int = 1
    consistency: float = 0.0
    chained: bool = False  # make the later views from the first, not from the image
    with_original: bool = False  # the first view is the image itself
    supervise_all: bool = False  # cross-entropy on every view, not only the first
    shared_draws: bool = False  # a whole batch shares its random numbers, so each view needs a call of its own


class Method:
    views = Views()
    defaults = Defaults()  # settings that suit it, which the user's override
    regions: frozenset[str] = frozenset()  # the masks that it needs in its context: "objects", "marks" or both
    samples_evenly = False  # every pair of a class and a group comes up equally often
    suits_graph = True  # its step never waits for the host

    def perturbs(self) -> frozenset[str]:
        """The kinds of change that it trains on. Probes that resemble them are marked `trained_on`."""
        return frozenset()

    def attach(self, classifier: Classifier, size: TrainingSize) -> nn.Module | None:
        """Build any state of its own. That is trained, and saved in checkpoints."""
        return None

    def stage(self, inputs: Tensor, move: Callable[[Tensor], Tensor], context: Context) -> Tensor:
        """Change normalized images while marks and masks are in their places. `move` then crops and flips them."""
        return move(inputs)

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        """Make a view of normalized images."""
        return inputs

    def loss(self, inner: InnerLoss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        return inner(inputs, labels, context)


class PixelMethod(Method):
    """An augmentation that works on pixels in [0, 1] rather than on normalized values."""

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        return context.classifier.normalize(self.repaint(context.classifier.denormalize(inputs), context.draws))

    def repaint(self, images: Tensor, draws: Draws) -> Tensor:
        raise NotImplementedError
