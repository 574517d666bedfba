"""A small thing that goes with a class and may lie anywhere: a ruler, a logo, a plaster."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap, Tester
from skindeep.cues.features import OPPONENTS, Quantity, color_features
from skindeep.cues.finding import Finding
from skindeep.cues.sight import FEWEST_OF_A_CLASS, FITTED_ON, Marks, Sight
from skindeep.cues.views import SIDE, ImageViews
from skindeep.transforms.base import Draws
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.regions import Box

_SIDE, _CURED_SIDE = 1 / 4, 1 / 3  # of the image, for the square that is pasted. A cure must leave no sliver.


def _around(center: Tensor, height: int, width: int, side: float = _SIDE) -> Box:
    sides = torch.tensor([height, width])
    size = (side * sides).round().clamp(min=1)
    corner = torch.minimum((center * sides - size / 2).round().clamp(min=0), sides - size)
    return Box(*torch.cat([corner, corner + size]).int().tolist())


def mark_masks(sight: Sight, pixels: Tensor) -> Tensor:
    """(N, 1, H, W), true on the square around each image's likeliest mark."""
    marks, size = sight.evident_marks() or (sight.marks and sight.marks[0]), pixels.shape[2:]
    centers = sight.locate(pixels, marks)[0] if marks else torch.zeros(len(pixels), 2)
    return torch.stack([_around(center, *size).mask(*size) for center in centers])[:, None]


def _pasted(images: Tensor, donors: Tensor, own: Tensor, given: Tensor, side: float = _SIDE) -> Tensor:
    """The square around each center in `given` covers the one in `own`."""
    pasted, (height, width) = images.clone(), images.shape[2:]
    for image, donor, target, source in zip(pasted, donors, own, given, strict=True):
        image[:, *_around(target, height, width, side).slices] = donor[:, *_around(source, height, width, side).slices]
    return pasted


def _see(views: ImageViews, known: ImageViews) -> Seen:
    assert views.marks is not None
    centers, likeness = views.marks
    rows, columns = (centers * SIDE).astype(int).T
    around = np.clip(np.arange(-2, 3)[:, None, None] + [rows, columns], 0, SIDE - 1)
    spots = views.thumbnails[np.arange(len(views)), around[:, None, 0], around[None, :, 1]].mean((0, 1))
    features = [
        Quantity((100 * likeness).round(), "has {side} recurring mark (likeness {bound})", ("no", "a")),
        *color_features(spots @ OPPONENTS * (likeness > 0)[:, None], "has a {side} mark"),
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    assert views.marks is not None
    boxes = (_around(center, SIDE, SIDE) for center in torch.from_numpy(views.marks[0]))
    parts = np.stack([image[box.slices] for image, box in zip(views.thumbnails, boxes, strict=True)])
    return parts.repeat(round(1 / _SIDE), 1).repeat(round(1 / _SIDE), 2)


def _examine(tester: Tester, swap: Swap) -> Finding:
    """Of the teacher's two proposals, the one that turns more answers."""
    sight, images = tester.sight, np.arange(tester.searched)
    pixels, truth, unsearched = tester.covering(FITTED_ON, FEWEST_OF_A_CLASS, 2 * FITTED_ON)
    if not sight or not (kinds := sight.marks_among(pixels, truth) if len(truth) > FITTED_ON else sight.marks):
        return tester.untested()
    proposals = [replace(swap, find=partial(_centers, sight, marks)) for marks in kinds]
    best = min(proposals, key=lambda one: tester.ask(one, images).label_score.mean())
    return tester.measure(best).unsearched(unsearched)


def _centers(sight: Sight, marks: Marks, images: Tensor) -> Tensor:
    return sight.locate(images, marks)[0]


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    places = torch.stack(torch.broadcast_tensors(*pixel_centers(images))) / 2 + 0.5
    own, given = ((places * x[:, -1:]).sum((2, 3)) / x[:, -1:].sum((2, 3)) for x in (images, donors))
    return _pasted(images[:, :-1], donors[:, :-1], own.cpu(), given.cpu(), _CURED_SIDE)


_ADVICE = "Remove the marks, or give them to every class alike. skindeep audit shows whether a model reads them."
CUE = Cue(
    "mark",
    "a small mark",
    Scan(_see, 1 / 3, _ADVICE, _isolate, "examples, each enlarged around its likeliest mark", needs_teacher=True),
    # An ear or an eye from another class turns up to a tenth of the answers.
    Swap(_pasted, 0.15, 0.35, needs="marks", if_unchanged="", examine=_examine),
    Augment(_augment, frozenset({"mark", "patch"}), needs="marks", before_crop=True, is_harmless=True),
    described_by=("marks",),
)
