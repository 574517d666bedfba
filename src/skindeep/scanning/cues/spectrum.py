"""How an image's contrast is shared between coarse and fine waves: sharpness, noise and compression."""

import numpy as np
from scipy.fft import dctn
from scipy.ndimage import uniform_filter

from skindeep.cues.traits import Quantity, Trait
from skindeep.cues.views import SIDE
from skindeep.scanning.cues.base import Cue, in_chunks
from skindeep.scanning.cues.color import OPPONENTS
from skindeep.scanning.marks import Bars
from skindeep.scanning.sample import Sample

_EDGES = np.array([1, 4, 8, 16, 24, 32, 44, 56, 2 * SIDE])  # in half waves across the picture
_NAMES = ["coarse"] * 3 + ["medium"] * 2 + ["fine"] * 3
_RINGS = (
    np.digitize(np.hypot(*np.indices((SIDE, SIDE))).ravel(), _EDGES)[:, None] == np.arange(1, len(_EDGES))
).astype(np.float32)


def _decibels(gray: np.ndarray) -> np.ndarray:
    """Each ring's share of the power."""
    power = dctn(gray.astype(np.float32), axes=(1, 2), norm="ortho").reshape(len(gray), -1) ** 2 @ _RINGS + 1
    return (10 * np.log10(power / power.sum(1, keepdims=True))).round()


class Spectrum(Cue):
    title = "the spectrum"
    bars = Bars(lift=0.5, gap=0.9, exclusive=0.5)
    carries_object = True
    advice = (
        "Texture also carries the object, so ask whether it defines these classes. If it comes from the camera, "
        "resizing or compression, take every class through the same steps, or train it out with skindeep harden."
    )
    caption = "the fine detail in the middle of examples, at full size"

    def measure(self, sample: Sample) -> list[Trait]:
        whole = np.concatenate([_decibels(chunk @ OPPONENTS[:, 0]) for chunk in in_chunks(sample.thumbnails)])
        middle = np.concatenate([_decibels(chunk) for chunk in in_chunks(sample.details)])
        return [
            Quantity(values, f"has {{side}} {name} detail {where} ({{bound}} dB)", ("less", "more"))
            for rings, where in ((middle, "at full size"), (whole, "in a thumbnail"))
            for values, name in zip(rings.T, _NAMES, strict=True)
        ]

    def isolate(self, images: np.ndarray) -> np.ndarray:
        gray = self.sample.details[images].astype(np.float32)
        return (
            (128 + 6 * (gray - uniform_filter(gray, (1, 3, 3)))).clip(0, 255).astype(np.uint8)[..., None].repeat(3, 3)
        )
