"""How an image is stored."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from skindeep.cues.traits import Category, Quantity, Trait
from skindeep.cues.views import FileFacts
from skindeep.display.wording import percent
from skindeep.scanning.cues.base import Cue, score_of
from skindeep.scanning.marks import Bars, find_marks
from skindeep.scanning.sample import Sample

_RATIOS = [(1, 1), (4, 3), (3, 4), (3, 2), (2, 3), (16, 9), (9, 16)]
_RATIOS_FROM = 64  # pixels; smaller crops hit a ratio by chance
_FEW_SIZES = 5
_QUALITY_SIDES = ("has a JPEG quality of", "has another format or a JPEG quality of")


def _standard_sizes(facts: list[FileFacts]) -> set[tuple[int, int]]:
    """Sizes that a device or a script chose: far more common than those next to them. Tight crops have none."""
    counts = Counter((fact.width, fact.height) for fact in facts)
    steps = [(across, down) for across in range(-2, 3) for down in range(-2, 3) if across or down]
    return {
        (width, height)
        for (width, height), count in counts.items()
        if len(counts) <= _FEW_SIZES
        or (count >= 3 and count >= 5 * sum(counts[width + x, height + y] for x, y in steps))
    }


def _ratio(fact: FileFacts) -> str:
    if min(fact.width, fact.height) < _RATIOS_FROM:
        return ""
    return next((f"{a}:{b}" for a, b in _RATIOS if 2 * abs(fact.width * b - fact.height * a) <= max(a, b) - 1), "")


def _storage(fact: FileFacts) -> str:
    return f"JPEG at quality {fact.quality}" if fact.format == "JPEG" else fact.format


class File(Cue):
    title = "the file"
    bars = Bars(lift=0.25, gap=0.5, exclusive=0.3)
    advice = (
        "The classes were probably stored, or collected, in different ways. Take every class from the same sources. "
        "Saving all images anew at one size and quality helps less, since resizing and compression leave traces in the "
        "pixels. Test on a source that the model has not seen."
    )

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._sizes = _standard_sizes(sample.facts)

    def measure(self, sample: Sample) -> list[Trait]:
        facts = sample.facts
        sizes = [f"{f.width}×{f.height}" if (f.width, f.height) in self._sizes else "" for f in facts]
        return [
            Category(np.array(sizes), "is {}", "size"),
            Category(np.array([_ratio(f) for f in facts]), "has sides of {}", "size"),
            Quantity(np.array([max(f.width, f.height) for f in facts]), "has a longer side of {bound}", topic="size"),
            Category(np.array([f.format for f in facts]), "is stored as {}", "encoding"),
            Category(np.array([_storage(f) * (f.format == "JPEG") for f in facts]), "is stored as {}", "encoding"),
            Quantity(np.array([f.quality for f in facts]), "{side} {bound}", _QUALITY_SIDES, "encoding"),
            Category(np.array([f.depth for f in facts]), "has {} pixels", "pixels"),
            Category(np.array([f.channels for f in facts]), "is stored as {}", "pixels"),
            Category(np.array([f.compression for f in facts]), "has {}", "pixels"),
        ]

    def descriptions(self) -> list[str]:
        return [
            " ".join(filter(None, [size, f.depth * (f.depth != "8-bit"), f.channels, _storage(f)]))
            for f in self.sample.facts
            for size in [f"{f.width}×{f.height}" if (f.width, f.height) in self._sizes else "varied size,"]
        ]

    def notes(self) -> Iterator[str]:
        sample = self.sample
        if not any(fact.format for fact in sample.facts):
            yield "These images come already decoded, so the format and compression of their files were not tested."
        is_free = [(fact.width, fact.height) not in self._sizes for fact in sample.facts]
        if np.mean(is_free) < 0.25 or not len(sample.tested):
            return
        shape: list[Trait] = [Quantity(np.array([100 * f.width // f.height for f in sample.facts]), "")]
        found, marks = score_of(shape, sample), find_marks(shape, sample, self.bars)
        if (found.lift >= self.bars.lift and found.beats_chance) or any(mark.flags for mark in marks):
            yield (
                f"Sizes vary freely, and the ratio of width to height alone gives {percent(found.estimate.value)}. In "
                "tight crops that is the object's own shape, so it is not counted. If these are whole pictures, it "
                "is a cue."
            )
