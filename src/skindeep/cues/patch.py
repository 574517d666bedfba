"""A mark that lies in one place in every image, such as a tag, a stamp or a ruler."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.core.rules import SHARE, SIGNED_SHARE
from skindeep.cues.base import Augment, Change, Cue, Swap, Tester, Told, swap_of
from skindeep.cues.class_differences import ClassDifferences
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.cues.patch_search import find_patch
from skindeep.data.reader import to_float
from skindeep.display.blocks import Card, Cards, Paragraph, Picture, Section
from skindeep.display.wording import points
from skindeep.transforms.color import luminance
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.regions import Box

_SURROUNDINGS, _LEAD = 1.5, 2  # a band of so many times the box's area, whose effect a mark exceeds so many times
_FEWEST_TO_RULE_OUT, _COMPARED, _MOST_COMPARED = 20, 500, 2500  # images
_MIDDLE = 1 / 3, 1 / 3, 2 / 3, 2 / 3  # a box is top, left, bottom and right, as fractions
_PLACES = (("top left", "top", "top right"), ("left", "center", "right"), ("bottom left", "bottom", "bottom right"))
_PICTURE_SIDE, _FULL_SHADE = 224, 0.25  # the deepest shade stands for at least that effect, so that noise stays pale
_HEAT, _LINE, _WHITE = (0.84, 0.37, 0.0), (0.0, 0.45, 0.7), (1.0, 1.0, 1.0)


def _swap(images: Tensor, donors: Tensor, box: Sequence[float] = _MIDDLE) -> Tensor:
    top, left, bottom, right = (2 * edge - 1 for edge in box)
    y, x = pixel_centers(images)
    return torch.where((top < y) & (y < bottom) & (left < x) & (x < right), donors, images)


def _in_box(box: Sequence[float]) -> Change:
    return lambda images, donors, draws: _swap(images, donors, box)


def _examine(tester: Tester, swap: Swap) -> Finding:
    """A part of the object has an effect too. Only a patch that stands out from its surroundings is a mark."""
    pixels, truth, unsearched = tester.covering(_COMPARED, 2, _MOST_COMPARED)
    found = find_patch(tester, ClassDifferences.among(pixels, truth))
    (height, width), around = pixels.shape[2:], tester.untested()
    box = [edge / side for edge, side in zip(found.box, [height, width] * 2, strict=True)]
    finding = tester.measure(replace(swap, apply=partial(_swap, box=box)), briefly=not found.may_be_mark)
    if found.may_be_mark and finding.status is not Status.CLEAR:
        around = tester.measure_too("surroundings", swap_of(_surroundings(found.box, height, width)))

    def judged(status: Status, size: float, near: Effect | Finding) -> Status:
        if finding.images < _FEWEST_TO_RULE_OUT:
            return Status.UNDECIDED if finding.images else status
        return Status.CLEAR if not found.may_be_mark or (near.images and size <= _LEAD * near.size) else status

    classes = {
        label: own.replacing(status=judged(own.status, own.size, around.per_class[label]))
        for label, own in finding.per_class.items()
    }
    # The image with the most contrast in the box is likely to show a mark that some lack.
    image = to_float(max(tester.pixels[:300], key=lambda one: one[:, *found.box.slices].float().std(correction=0)))
    details = {
        "box": box,
        "map": found.map.round(3).tolist(),
        "pictures": [tester.save(_boxed(picture, found.box)) for picture in (image, _with_map(image, found.map))],
        "may_be_mark": found.may_be_mark,
        "surroundings": {"pull": around.pull, "interval": around.interval},
    }
    overall = judged(finding.overall_status, finding.size, around)
    has_effect = finding.size > finding.threshold or finding.status is Status.FLAGGED
    finding = finding.replacing(overall_status=overall, per_class=classes, details=details).unsearched(unsearched)
    if has_effect and overall is Status.CLEAR and finding.status is not Status.FLAGGED:
        finding = finding.replacing(reason="taken for a part of the object")
    if found.is_outlined and finding.status is Status.FLAGGED:
        tester.spared = found.box
    return finding


def _tell(finding: Finding) -> Told:
    if not (box := finding.details.get("box")):
        return Told()
    place = f"at the {_PLACES[int(1.5 * (box[0] + box[2]))][int(1.5 * (box[1] + box[3]))]}"
    (image, effects), around = finding.details["pictures"], finding.details["surroundings"]["pull"]
    caption = f"Swapping {CUE.title} {place} has an effect of {points(finding.pull)} points"
    caption += "." if around is None else f", and its surroundings one of {points(around)}."
    if is_of_the_object := finding.reason or (finding.status is Status.CLEAR and finding.size > finding.threshold):
        caption += " It does not stand out as a mark would, so it is taken for a part of the object."
    deepest = max(_FULL_SHADE, *map(max, finding.details["map"]))
    cards = [
        Card([Picture(image, "an image, with the patch's box")], caption),
        Card([Picture(effects, "the map of effects over that image")], "The effect of each place."),
    ]
    note = (
        f"The map is a rough guide from a few images. Full orange stands for {points(deepest)} points of the "
        "label's probability. The box was measured on other images."
    )
    section = Section("Where the model looks", [Cards(cards), Paragraph(note, is_note=True)])
    return Told(place, caption if is_of_the_object else "", [section])


def _surroundings(box: Box, height: int, width: int) -> Tensor:
    wider = (box.grown(margin, height, width) for margin in range(1, max(height, width)))
    outer = next((other for other in wider if other.area >= (1 + _SURROUNDINGS) * box.area), Box(0, 0, height, width))
    return outer.mask(height, width) & ~box.mask(height, width)


def _with_map(image: Tensor, effects: np.ndarray) -> Tensor:
    shades = torch.from_numpy(effects.clip(0) / max(_FULL_SHADE, effects.max())).float()
    shades = F.interpolate(shades[None, None], image.shape[1:], mode="bilinear")[0]
    pale = 0.45 + 0.55 * luminance(image[None])[0].expand(3, -1, -1)
    return pale.lerp(torch.tensor(_HEAT).view(3, 1, 1), 0.85 * shades)


def _boxed(image: Tensor, box: Box) -> Tensor:
    """At one size whatever the image's, so that the outline is thin."""
    scale = _PICTURE_SIDE / max(image.shape[1:])
    height, width = (max(1, round(side * scale)) for side in image.shape[1:])
    colored = image[None] if len(image) == 3 else luminance(image[None]).expand(-1, 3, -1, -1)
    picture = F.interpolate(colored, (height, width), mode="nearest-exact" if scale > 1 else "area")[0]
    outer = Box(*(round(edge * scale) for edge in box))
    inside = outer.grown(-4, height, width).mask(height, width)
    for color, inset in ((_WHITE, 0), (_LINE, 1), (_WHITE, 3)):
        line = outer.grown(-inset, height, width).mask(height, width) & ~inside
        picture = torch.where(line, torch.tensor(color).view(3, 1, 1), picture)
    return picture


_DETAILS = {
    "box": [SHARE] * 4,
    "map": replace(SIGNED_SHARE, nested=True),
    "pictures": "",
    "may_be_mark": SHARE,
    "surroundings": {"pull": SIGNED_SHARE, "interval": [SIGNED_SHARE] * 2},
}
CUE: Cue = Cue(
    "patch",
    "a fixed patch",
    swap=Swap(_swap, if_unchanged="", examine=_examine, details=_DETAILS, tell=_tell),
    cure=Augment(_in_box(_MIDDLE), frozenset({"patch"}), before_crop=True, is_harmless=True, in_box=_in_box),
    described_by=("marks",),
)
