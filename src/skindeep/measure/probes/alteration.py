"""Probes that change every image once, as it streams by."""

from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from skindeep.core.folders import Json
from skindeep.core.rules import COUNT, Range
from skindeep.display.blocks import Card, Heading, Paragraph, Picture, Samples, Section
from skindeep.measure.conditions import accuracy_figures, condition_figures
from skindeep.measure.errors import attracting_class, attraction_sentences
from skindeep.measure.gallery import flipped_cards
from skindeep.measure.metrics import Fact, Figure, Scope, Shape
from skindeep.measure.probes.base import Probe

Alter = Callable[[Tensor, np.ndarray], Tensor]  # images, and a digest of each to key any randomness on
_SEEN = (
    "Originals above, and below them what the model saw. "
    "Where you can no longer tell the class yourself, a drop is no fault of the model."
)
_FLIPPED = "Examples that the model got right (left), and wrong once altered (right)."


def sample_size(shape: Shape, images: int) -> int:
    """For a default audit: 500 images of 224 pixels, more of smaller ones, and at least a fifth of the set."""
    return min(images, max(500, 500 * 224**2 // (shape[1] * shape[2]), images // 5))


class Alteration(Probe):
    meaning: ClassVar[str] = ""
    mask_caption: ClassVar[str] = ""

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        raise NotImplementedError

    def mask_picture(self, shape: Shape) -> Tensor | None:
        return None

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        yield from condition_figures(("probes", spec), spec, spec, self.meaning)
        yield Fact(("probes", spec, "images"), lambda seen: len(seen.under(spec).rows), COUNT)
        yield Fact(("probes", spec, "errors_go_to"), lambda s: attracting_class(s, spec, s), Range(0, nested=True))
        for label in scope.labels:
            yield from accuracy_figures(("per_class", label, "probes", spec), spec, label)

    def sentences(self, spec: str, audit: Json) -> Iterator[str]:
        yield from attraction_sentences(f"Under {spec}", audit["probes"][spec].get("errors_go_to"))

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        shown, heading = audit["samples"][spec], Heading(spec, self.meaning)
        pairs = [Card([Picture(e[key], key) for key in ("original", "altered")], e["label"]) for e in shown["examples"]]
        mask = shown["mask"] and Card([Picture(shown["mask"], "mask")], self.mask_caption)
        yield Section("What the probes do", [Paragraph(_SEEN, is_note=True), heading, Samples(pairs, mask)])
        flipped = flipped_cards(shown, ("original", "altered"))
        yield Section("Predictions that flipped", [Paragraph(_FLIPPED, is_note=True), heading, flipped])
