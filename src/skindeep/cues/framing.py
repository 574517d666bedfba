"""How large the object is, and where it lies."""

import math

import numpy as np
import torch
from torch import Tensor

from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap
from skindeep.cues.features import Feature, Quantity
from skindeep.cues.views import ImageViews
from skindeep.transforms.base import Draws
from skindeep.transforms.geometry import pixel_centers, resample

_MOST_ZOOM = 2.0


def _frames(objects: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each (N, 1, 1): the center's y and x from -1 to 1, and the object's typical distance from it."""
    y, x = pixel_centers(objects)
    weights = objects[:, 0] + 1e-8  # an image with no object counts as filled by one

    def mean(values: Tensor) -> Tensor:
        return (weights * values).sum((1, 2), keepdim=True) / weights.sum((1, 2), keepdim=True)

    return mean(y), mean(x), mean((y - mean(y)).square() + (x - mean(x)).square()).sqrt()


def _see(views: ImageViews, known: ImageViews) -> Seen:
    assert views.objects is not None
    y, x, _ = ((50 + 50 * part).flatten().round().numpy() for part in _frames(torch.tensor(views.objects)[:, None]))
    area = (100 * views.objects.mean((1, 2))).round()
    features: list[Feature] = [
        Quantity(area, "has a {side} object ({bound}% of the picture)", ("smaller", "larger")),
        Quantity(y, "has its object {side} ({bound}% from the top)", ("higher", "lower")),
        Quantity(x, "has its object further {side} ({bound}% from the left)", ("left", "right")),
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    assert views.objects is not None
    return np.where(views.objects[..., None], views.thumbnails, 204 + views.thumbnails // 5)


def _swap(images: Tensor, donors: Tensor, objects: Tensor, donors_objects: Tensor) -> Tensor:
    """Zoom and move the picture until its object lies as the donor's does.

    The edge cuts off a near object, so that its mask grows by less than it does. The zoom is squared for that.
    """
    (own_y, own_x, own), (given_y, given_x, given) = _frames(objects), _frames(donors_objects)
    extent, (y, x) = (own / given).square().nan_to_num(1).clamp(1 / _MOST_ZOOM, _MOST_ZOOM), pixel_centers(images)
    return resample(images, (y - given_y) * extent + own_y, (x - given_x) * extent + own_x, "border")


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """A random zoom, in or out, and a random move."""
    extent = draws.uniform(1, 1, low=-math.log(1.6), high=math.log(1.6)).exp()
    y, x = ((centers + draws.uniform(1, 1, low=-0.35, high=0.35)) * extent for centers in pixel_centers(images))
    return resample(images, y, x, "border")


_ADVICE = "Photograph and crop every class in the same way, or train the framing out with skindeep harden."
CUE = Cue(
    "framing",
    "the framing",
    Scan(_see, 1 / 3, _ADVICE, _isolate, "examples, with all but the object faded", needs_teacher=True),
    Swap(_swap, needs="objects", if_unchanged="these objects hardly differ in size and place"),
    Augment(_augment, frozenset({"framing"})),
    meaning="That is the object's size and place.",
    presumes_object=True,
    described_by=("framing",),
)
