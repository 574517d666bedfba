"""How an image is stored."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from skindeep.cues.base import Cue, Scan, Seen
from skindeep.cues.features import Category, Feature, Quantity
from skindeep.cues.views import FileFacts, ImageViews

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


def _sizes(facts: list[FileFacts], known: list[FileFacts]) -> list[str]:
    """Empty for a size that is not a standard one."""
    standard = _standard_sizes(known)
    return [f"{f.width}×{f.height}" if (f.width, f.height) in standard else "" for f in facts]


def _see(views: ImageViews, known: ImageViews) -> Seen:
    facts, sizes = views.facts, _sizes(views.facts, known.facts)
    sides, qualities = np.array([(max(f.width, f.height), f.quality) for f in facts]).T
    features: list[Feature] = [
        Category(np.array(sizes), "is {}", "size"),
        Category(np.array([_ratio(f) for f in facts]), "has sides of {}", "size"),
        Quantity(sides, "has a longer side of {bound}", topic="size", is_fact=True),
        Category(np.array([f.format for f in facts]), "is stored as {}", "encoding"),
        Category(np.array([_storage(f) * (f.format == "JPEG") for f in facts]), "is stored as {}", "encoding"),
        Quantity(qualities, "{side} {bound}", _QUALITY_SIDES, "encoding", is_fact=True),
        Category(np.array([f.depth for f in facts]), "has {} pixels", "pixels"),
        Category(np.array([f.channels for f in facts]), "is stored as {}", "pixels"),
        Category(np.array([f.compression for f in facts]), "has {}", "pixels"),
    ]
    descriptions = [
        " ".join(filter(None, [size or "varied size,", f.depth * (f.depth != "8-bit"), f.channels, _storage(f)]))
        for f, size in zip(facts, sizes, strict=True)
    ]
    return Seen(features, [*_notes(facts, sizes)], descriptions)


def _notes(facts: list[FileFacts], sizes: list[str]) -> Iterator[str]:
    if not any(fact.format for fact in facts):
        yield "These images come already decoded, so the format and compression of their files were not tested."
    if 2 * sizes.count("") >= len(facts):
        yield (
            "Sizes vary freely, as in tight crops. There the ratio of width to height is the object's own shape, "
            "so only standard ratios such as 4:3 were tested."
        )


_ADVICE = (
    "The classes were probably stored, or collected, in different ways. Take every class from the same sources. "
    "Saving all images anew at one size and quality helps less, since resizing and compression leave traces in the "
    "pixels. Test on a source that the model has not seen."
)
# The threshold is low, since how an image is stored says nothing true about its class.
CUE = Cue("file", "the file", Scan(_see, 0.25, _ADVICE))
