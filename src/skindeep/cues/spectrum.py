"""How an image's contrast is shared between coarse and fine waves: sharpness, noise and compression."""

import numpy as np
from scipy.fft import dctn
from scipy.ndimage import uniform_filter

from skindeep.cues.base import Cue, Scan, Seen
from skindeep.cues.features import OPPONENTS, Feature, Quantity
from skindeep.cues.views import SIDE, ImageViews, in_chunks

_EDGES = np.array([1, 4, 8, 16, 24, 32, 44, 56, 2 * SIDE])  # in half waves across the picture
_NAMES = ["coarse"] * 3 + ["medium"] * 2 + ["fine"] * 3
_RINGS = (
    np.digitize(np.hypot(*np.indices((SIDE, SIDE))).ravel(), _EDGES)[:, None] == np.arange(1, len(_EDGES))
).astype(np.float32)


def _decibels(gray: np.ndarray) -> np.ndarray:
    """Each ring's share of the power."""
    power = dctn(gray.astype(np.float32), axes=(1, 2), norm="ortho").reshape(len(gray), -1) ** 2 @ _RINGS + 1
    return (10 * np.log10(power / power.sum(1, keepdims=True))).round()


def _see(views: ImageViews, known: ImageViews) -> Seen:
    whole = np.concatenate([_decibels(chunk @ OPPONENTS[:, 0]) for chunk in in_chunks(views.thumbnails)])
    middle = np.concatenate([_decibels(chunk) for chunk in in_chunks(views.details)])
    features: list[Feature] = [
        Quantity(values, f"has {{side}} {name} detail {where} ({{bound}} dB)", ("less", "more"))
        for rings, where in ((middle, "at full size"), (whole, "in a thumbnail"))
        for values, name in zip(rings.T, _NAMES, strict=True)
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    gray = views.details.astype(np.float32)
    detail = 128 + 6 * (gray - uniform_filter(gray, (1, 3, 3)))
    return detail.clip(0, 255).astype(np.uint8)[..., None].repeat(3, 3)


_ADVICE = (
    "Texture may be part of the object, so ask whether it defines these classes. If it comes from the camera, "
    "resizing or compression, take every class through the same steps, or train it out with skindeep harden."
)
# The threshold is high, since objects differ in texture: on MNIST it goes a quarter of the way.
_SCAN = Scan(_see, 0.5, _ADVICE, _isolate, "the fine detail in the middle of examples, at full size")
CUE = Cue("spectrum", "the spectrum", _SCAN, carries_object=True, part_of="texture")
