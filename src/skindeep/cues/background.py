"""All of the picture but its object."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skindeep.cues import border
from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap, Tester, Told
from skindeep.cues.features import OPPONENTS, Quantity, color_features
from skindeep.cues.finding import Finding
from skindeep.cues.views import SIDE, ImageViews
from skindeep.data.reader import to_float
from skindeep.display.blocks import Card, Cards, Paragraph, Picture, Section
from skindeep.transforms.base import Draws
from skindeep.transforms.regions import swap_background, widened

_SHOWN = 8
_FOUND = (
    "The teacher found these objects, and the rest is faded. The tests of background, framing and tone rest on such "
    "masks. If they miss your objects, give your own with #mask=."
)


def _see(views: ImageViews, known: ImageViews) -> Seen:
    assert views.objects is not None
    colors, is_upper = views.thumbnails @ OPPONENTS, np.arange(SIDE)[:, None] < SIDE // 2
    steps = np.abs(np.gradient(colors[..., 0], axis=(1, 2))).sum(0)[..., None]

    def mean(values: np.ndarray, region: np.ndarray) -> np.ndarray:
        return (values * region[..., None]).sum((1, 2)) / region.sum((1, 2)).clip(1)[:, None]

    rest = ~views.objects
    features = [
        *color_features(mean(colors, rest), "has a {side} background"),
        *color_features(mean(colors, rest & is_upper), "has a {side} upper background"),
        *color_features(mean(colors, rest & ~is_upper), "has a {side} lower background"),
        Quantity(mean(steps, rest)[:, 0].round(), "has a {side} background (detail {bound})", ("plainer", "busier")),
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    assert views.objects is not None
    return np.where(views.objects[..., None], 255, views.thumbnails)


def _swap_found(images: Tensor, donors: Tensor, own: Tensor, given: Tensor) -> Tensor:
    return swap_background(images, donors, own, widened(given, max(1, min(images.shape[2:]) // 28)))


def _examine(tester: Tester, swap: Swap) -> Finding:
    if tester.has_masks:
        return tester.measure(swap)
    # What a found mask misses of the other object comes along with its background, so unbiased models reach 0.13.
    finding = tester.measure(replace(swap, apply=_swap_found, threshold=0.2, class_threshold=0.4))
    images = to_float(tester.pixels[:_SHOWN])
    objects = tester.objects(np.arange(len(images)))
    assert objects is not None
    return finding.replacing(details={"masks": [*map(tester.save, torch.where(objects, images, 0.8 + images / 5))]})


def _tell(finding: Finding) -> Told:
    if not (files := finding.details.get("masks")):
        return Told()
    cards = Cards([Card([Picture(file, "an image and its object") for file in files], "")], is_row=True)
    return Told(sections=[Section("Objects that the teacher found", [Paragraph(_FOUND, is_note=True), cards])])


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    return swap_background(images[:, :-1], donors[:, :-1], images[:, -1:] > 0, donors[:, -1:] > 0)


_CAPTION = "examples, with the object that the teacher found taken out"
_UNCHANGED = "these images hardly differ in background"
CUE = Cue(
    "background",
    "the background",
    Scan(_see, 0.4, border.ADVICE, _isolate, _CAPTION, needs_teacher=True),  # found masks leave parts of the object
    Swap(
        swap_background, needs="objects", if_unchanged=_UNCHANGED, examine=_examine, details={"masks": ""}, tell=_tell
    ),
    Augment(_augment, border.SURROUNDINGS, needs="objects", before_crop=True),
    presumes_object=True,
    scanned_as=(border.CUE.name,),
    described_by=border.CUE.described_by,
)
