"""A mark that lies in one place in every image, such as a tag, a stamp or a ruler."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.rules import SHARE, SIGNED_SHARE
from skindeep.core.specs import convert
from skindeep.cues.base import Cue, Setting, Tester
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.cues.patch_search import Candidate, find_patch
from skindeep.data.reader import to_float
from skindeep.display.blocks import Card, Cards, Paragraph, Picture, Section
from skindeep.display.wording import points
from skindeep.transforms.base import Draws
from skindeep.transforms.color import luminance
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.regions import Box, swap_region

_SURROUNDINGS, _LEAD = 1.5, 2  # a band of so many times the box's area, whose effect a mark exceeds so many times
_FEWEST_TO_RULE_OUT = 20  # images
_PLACES = (("top left", "top", "top right"), ("left", "center", "right"), ("bottom left", "bottom", "bottom right"))
_PICTURE_SIDE, _FULL_SHADE = 224, 0.25  # the deepest shade stands for at least that effect, so that noise stays pale
_HEAT, _LINE, _WHITE = (0.84, 0.37, 0.0), (0.0, 0.45, 0.7), (1.0, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Patch(Cue):
    box: tuple[float, ...] = (1 / 3, 1 / 3, 2 / 3, 2 / 3)  # top, left, bottom and right, as fractions
    found: Candidate | None = None
    is_suspect: bool = True

    name, title = "patch", "a fixed patch"
    if_unchanged = ""
    details: ClassVar = {
        "box": [SHARE] * 4,
        "map": replace(SIGNED_SHARE, nested=True),
        "pictures": "",
        "may_be_mark": SHARE,
        "surroundings": {"pull": SIGNED_SHARE, "interval": [SIGNED_SHARE] * 2},
    }
    before_crop = is_harmless = True
    described_by = ("marks",)

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        top, left, bottom, right = (2 * edge - 1 for edge in self.box)
        y, x = pixel_centers(images)
        return torch.where((top < y) & (y < bottom) & (left < x) & (x < right), donors, images)

    def search(self, tester: Tester, spared: Box | None) -> Cue:
        found = find_patch(tester)
        box = tuple(edge / side for edge, side in zip(found.box, tester.pixels.shape[2:] * 2, strict=True))
        return Patch(box, found, found.may_be_mark)

    def review(self, finding: Finding, tester: Tester) -> Finding:
        """A part of the object has an effect too. Only a patch that stands out from its surroundings is a mark."""
        assert self.found is not None
        box, around = self.found.box, Finding(self.name, self.margin)
        if self.is_suspect and finding.status is not Status.CLEAR:
            band = _surroundings(box, *tester.pixels.shape[2:])
            around = tester.measure_too("surroundings", partial(swap_region, region=band))

        def judged(own: Effect, near: Effect) -> Effect:
            blends_in = not self.is_suspect or (near.images and own.size <= _LEAD * near.size)
            return own._replace(status=Status.CLEAR) if blends_in else own

        if finding.overall.images >= _FEWEST_TO_RULE_OUT:
            classes = {key: judged(own, around.per_class.get(key, Effect())) for key, own in finding.per_class.items()}
            finding = replace(finding, overall=judged(finding.overall, around.overall), per_class=classes)
        elif finding.overall.images:
            classes = {key: own._replace(status=Status.UNDECIDED) for key, own in finding.per_class.items()}
            finding = replace(finding, overall=finding.overall._replace(status=Status.UNDECIDED), per_class=classes)
        # The image with the most contrast in the box is likely to show a mark that some lack.
        image = to_float(max(tester.pixels[:300], key=lambda pixels: pixels[:, *box.slices].float().std(correction=0)))
        details = {
            "box": list(self.box),
            "map": self.found.map.round(3).tolist(),
            "pictures": [tester.save(_boxed(picture, box)) for picture in (image, _with_map(image, self.found.map))],
            "may_be_mark": self.is_suspect,
            "surroundings": {"pull": around.overall.estimate.value, "interval": around.overall.estimate.interval},
        }
        return replace(finding, details=details)

    def claims(self, finding: Finding) -> Box | None:
        return self.found.box if self.found and self.found.is_outlined and finding.status is Status.FLAGGED else None

    def phrase(self, finding: Finding) -> str:
        if not (box := finding.details.get("box")):
            return self.title
        return f"{self.title} at the {_PLACES[int(1.5 * (box[0] + box[2]))][int(1.5 * (box[1] + box[3]))]}"

    def sections(self, finding: Finding) -> Iterator[Section]:
        if not finding.details.get("box"):
            return
        (image, effects), around = finding.details["pictures"], finding.details["surroundings"]["pull"]
        caption = f"Swapping {self.phrase(finding)} has an effect of {points(finding.overall.estimate.value)} points"
        caption += "." if around is None else f", and its surroundings one of {points(around)}."
        if finding.status is Status.CLEAR and finding.overall.size > self.margin:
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
        yield Section("Where the model looks", [Cards(cards), Paragraph(note, is_note=True)])

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """The audit marks its figure as trained on."""
        return self.swap(images, donors)

    def treatment(self, finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
        return {self.name: tuple(round(edge, 3) for edge in finding.details["box"])}

    def set_to(self, value: str) -> Cue:
        box = convert(value.split("-"), tuple[float, ...], "patch in method cure")
        require(
            len(box) == 4 and 0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1,
            f"patch takes top-left-bottom-right as fractions, as in 0-0-0.2-0.2; found {value}.",
        )
        return Patch(box)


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
