"""All of the picture but its object."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from skindeep.cues.base import Cue, Setting, Tester
from skindeep.cues.border import Border
from skindeep.cues.finding import Finding, Status
from skindeep.cues.traits import OPPONENTS, Quantity, Trait, color_traits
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


class Background(Cue):
    name, title = "background", "the background"
    needs_masks = uses_teacher = before_crop = True
    region = "objects"
    scan_margin = 0.4  # found masks leave parts of the object in it
    scan_advice = Border.scan_advice
    scan_caption = "examples, with the object that the teacher found taken out"
    scanned_as = (Border.name,)
    if_unchanged = "these images hardly differ in background"
    details: ClassVar = {"masks": ""}
    also_perturbs = Border.also_perturbs | {Border.name}
    described_by = Border.described_by

    def features(self, views: ImageViews, known: ImageViews) -> list[Trait]:
        assert views.objects is not None
        colors, is_upper = views.thumbnails @ OPPONENTS, np.arange(SIDE)[:, None] < SIDE // 2
        steps = np.abs(np.gradient(colors[..., 0], axis=(1, 2))).sum(0)[..., None]

        def mean(values: np.ndarray, region: np.ndarray) -> np.ndarray:
            return (values * region[..., None]).sum((1, 2)) / region.sum((1, 2)).clip(1)[:, None]

        rest = ~views.objects
        return [
            *color_traits(mean(colors, rest), "has a {side} background"),
            *color_traits(mean(colors, rest & is_upper), "has a {side} upper background"),
            *color_traits(mean(colors, rest & ~is_upper), "has a {side} lower background"),
            Quantity(
                mean(steps, rest)[:, 0].round(), "has a {side} background (detail {bound})", ("plainer", "busier")
            ),
        ]

    def isolate(self, views: ImageViews) -> np.ndarray:
        assert views.objects is not None
        return np.where(views.objects[..., None], 255, views.thumbnails)

    def fitted(self, tester: Tester) -> Cue:
        return self if tester.has_masks else _FoundBackground()

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        return swap_background(images[:, :-1], donors[:, :-1], images[:, -1:] > 0, donors[:, -1:] > 0)

    def sections(self, finding: Finding) -> Iterator[Section]:
        if files := finding.details.get("masks"):
            cards = Cards([Card([Picture(file, "an image and its object") for file in files], "")], is_row=True)
            yield Section("Objects that the teacher found", [Paragraph(_FOUND, is_note=True), cards])

    def augment(self, images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
        """The audit marks its figure as trained on."""
        return self.swap(images, donors)

    def is_rough(self, finding: Finding) -> bool:
        """Training on the teacher's masks did harm. See docs/results/cures.md."""
        return bool(finding.details.get("masks"))

    def treatment(self, finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
        """Without masks, the ring goes, and now and then the colors by which places are most easily told."""
        is_everywhere = is_mild and finding.overall.status is Status.FLAGGED
        return {self.name: True} if has_masks else {Border.name: True, "gray": is_everywhere}


class _FoundBackground(Background):
    # What a mask misses of the other object comes along with its background, so unbiased models reach 0.13.
    margin, class_margin = 0.2, 0.4

    def swap(self, images: Tensor, donors: Tensor) -> Tensor:
        wider = widened(donors[:, -1:] > 0, max(1, min(images.shape[2:]) // 28))
        return super().swap(images, torch.cat([donors[:, :-1], wider], 1))

    def review(self, finding: Finding, tester: Tester) -> Finding:
        images = to_float(tester.pixels[:_SHOWN])
        objects = tester.objects(np.arange(len(images)))
        assert objects is not None
        faded = torch.where(objects, images, 0.8 + images / 5)
        return replace(finding, details={"masks": [*map(tester.save, faded)]})
