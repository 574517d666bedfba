"""The overall color, wherever it lies in the picture."""

from functools import cached_property

import numpy as np

from skindeep.cues.traits import Category, Quantity, Trait
from skindeep.cues.views import SIDE
from skindeep.scanning.cues.base import Cue, in_chunks
from skindeep.scanning.marks import Bars
from skindeep.scanning.sample import Sample

# From RGB to brightness, red less green, and yellow less blue.
OPPONENTS = np.array([[0.299, 0.587, 0.114], [1, -1, 0], [0.5, 0.5, -1]], np.float32).T
_TINT = 0.5  # the mean saturation, in levels, from which an image is not gray


def color_traits(means: np.ndarray, predicate: str, topic: str = "") -> list[Trait]:
    """Of (images, 3) opponent colors. The predicate has {side} for an adjective."""
    scales = [
        ("brightness", "darker", "lighter"),
        ("red less green", "greener", "redder"),
        ("yellow less blue", "bluer", "yellower"),
    ]
    return [
        Quantity(values, f"{predicate} ({scale} {{bound}})", (low, high), topic)
        for values, (scale, low, high) in zip(means.round().T, scales, strict=True)
    ]


def _statistics(thumbnails: np.ndarray) -> np.ndarray:
    pixels = (
        (thumbnails[:, ::2, ::2].reshape(len(thumbnails), -1, 3).astype(np.float32) @ OPPONENTS)
        .transpose(2, 0, 1)
        .copy()
    )
    saturation = np.hypot(pixels[1], pixels[2]).mean(1)
    return np.stack([*pixels.mean(2), *pixels.std(2), saturation], 1)


def _statistics_of(sample: Sample) -> np.ndarray:
    return np.concatenate([_statistics(chunk) for chunk in in_chunks(sample.thumbnails)])


class Color(Cue):
    title = "the overall color"
    bars = Bars(lift=0.5, gap=0.9, exclusive=0.5)
    carries_object = True
    advice = (
        "Color also carries the object, so ask whether it defines these classes. If it comes from the light, the "
        "camera or the processing, even those out, or train the color out with skindeep harden."
    )
    caption = "examples, each on its mean color"

    @cached_property
    def _own_statistics(self) -> np.ndarray:
        return _statistics_of(self.sample)

    def measure(self, sample: Sample) -> list[Trait]:
        found = self._own_statistics if sample is self.sample else _statistics_of(sample)
        # Among gray images, color cannot belong to the object.
        is_mostly_gray = (self._own_statistics[:, -1] < _TINT).mean() >= 1 / 3
        tints = np.where(is_mostly_gray & (found[:, -1] >= _TINT), "some color", "")
        contrast, reds, yellows, saturation = found[:, 3:].round().T
        return [
            Category(tints, "has {}"),
            *color_traits(found[:, :3], "is {side} overall"),
            Quantity(contrast, "has {side} contrast ({bound})"),
            Quantity(saturation, "is {side} (saturation {bound})", ("grayer", "more colorful")),
            Quantity(reds, "has {side} range from green to red (spread {bound})", ("a narrower", "a wider")),
            Quantity(yellows, "has {side} range from blue to yellow (spread {bound})", ("a narrower", "a wider")),
        ]

    def isolate(self, images: np.ndarray) -> np.ndarray:
        thumbnails = self.sample.thumbnails[images]
        pictures = np.broadcast_to(thumbnails.mean((1, 2), keepdims=True).round(), thumbnails.shape).astype(np.uint8)
        pictures[:, SIDE // 2 :, SIDE // 2 :] = thumbnails[:, ::2, ::2]
        return pictures
