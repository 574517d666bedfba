"""A small thing that goes with a class and may lie anywhere: a ruler, a logo, a plaster."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.cues.base import Cue, Tester
from skindeep.cues.sight import FEWEST_OF_A_CLASS, Sight
from skindeep.cues.traits import OPPONENTS, Quantity, Trait, color_traits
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


@dataclass(frozen=True, eq=False)
class Mark(Cue):
    locate: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None

    name, title = "mark", "a small mark"
    needs_teacher = uses_teacher = True
    margin, class_margin = 0.15, 0.35  # an ear or an eye from another class turns up to a tenth of the answers
    scan_advice = (
        "Remove the marks, or give them to every class alike. skindeep audit shows whether a model reads them."
    )
    scan_caption = "examples, each enlarged around its likeliest mark"
    if_unchanged = ""
    if_too_few = f"it needs two classes, and {FEWEST_OF_A_CLASS} images of one class"
    described_by = ("marks",)
    region = "marks"
    before_crop = is_harmless = True
    also_perturbs = frozenset({"patch"})

    def features(self, views: ImageViews, known: ImageViews) -> list[Trait]:
        assert views.marks is not None
        centers, likeness = views.marks
        rows, columns = (centers * SIDE).astype(int).T
        around = np.clip(np.arange(-2, 3)[:, None, None] + [rows, columns], 0, SIDE - 1)
        spots = views.thumbnails[np.arange(len(views)), around[:, None, 0], around[None, :, 1]].mean((0, 1))
        return [
            Quantity((100 * likeness).round(), "has {side} recurring mark (likeness {bound})", ("no", "a")),
            *color_traits(spots @ OPPONENTS * (likeness > 0)[:, None], "has a {side} mark"),
        ]

    def isolate(self, views: ImageViews) -> np.ndarray:
        assert views.marks is not None
        boxes = (_around(center, SIDE, SIDE) for center in torch.from_numpy(views.marks[0]))
        parts = np.stack([image[box.slices] for image, box in zip(views.thumbnails, boxes, strict=True)])
        return parts.repeat(round(1 / _SIDE), 1).repeat(round(1 / _SIDE), 2)

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        """The donor's likeliest mark covers the image's own."""
        assert self.locate is not None
        return _pasted(images, donors, self.locate(images)[0], self.locate(donors)[0])

    def search(self, tester: Tester, spared: Box | None) -> Cue | None:
        """Of the teacher's two proposals, the one that turns more answers."""
        assert tester.sight is not None
        proposals = [Mark(partial(tester.sight.locate, marks=marks)) for marks in tester.sight.marks or ()]
        images = np.arange(tester.searched)
        return min(proposals, key=lambda cue: tester.ask(cue.swap, images).label_score.mean(), default=None)

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """The audit marks its figure as trained on."""
        places = torch.stack(torch.broadcast_tensors(*pixel_centers(images))) / 2 + 0.5
        own, given = ((places * x[:, -1:]).sum((2, 3)) / x[:, -1:].sum((2, 3)) for x in (images, donors))
        return _pasted(images[:, :-1], donors[:, :-1], own.cpu(), given.cpu(), _CURED_SIDE)
