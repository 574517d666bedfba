"""The overall color, wherever it lies in the picture."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.core.rules import SHARE, SIGNED_SHARE
from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap, Tester, Told
from skindeep.cues.features import OPPONENTS, Category, Quantity, color_features
from skindeep.cues.finding import Finding, status_of
from skindeep.cues.ranks import stable_order
from skindeep.cues.views import SIDE, ImageViews, in_chunks
from skindeep.display.wording import points, span
from skindeep.transforms.base import Draws, standardize
from skindeep.transforms.color import luminance

_GRAY_BELOW = 0.5  # the mean saturation, in levels of 255
_TINT_LEVELS, _TINT_THRESHOLD = 5, 0.1
_HUES = {
    "red": (1, 0, 0),
    "yellow": (1, 1, 0),
    "green": (0, 1, 0),
    "cyan": (0, 1, 1),
    "blue": (0, 0, 1),
    "magenta": (1, 0, 1),
}


def _see(views: ImageViews, known: ImageViews) -> Seen:
    found = _statistics(views)
    # Among gray images, color cannot belong to the object.
    is_mostly_gray = ((found if known is views else _statistics(known))[:, -1] < _GRAY_BELOW).mean() >= 1 / 3
    contrast, reds, yellows, saturation = found[:, 3:].round().T
    features = [
        Category(np.where(is_mostly_gray & (found[:, -1] >= _GRAY_BELOW), "some color", ""), "has {}"),
        *color_features(found[:, :3], "is {side} overall"),
        Quantity(contrast, "has {side} contrast ({bound})"),
        Quantity(saturation, "is {side} (saturation {bound})", ("grayer", "more colorful")),
        Quantity(reds, "has {side} range from green to red (spread {bound})", ("a narrower", "a wider")),
        Quantity(yellows, "has {side} range from blue to yellow (spread {bound})", ("a narrower", "a wider")),
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    thumbnails = views.thumbnails
    pictures = np.broadcast_to(thumbnails.mean((1, 2), keepdims=True).round(), thumbnails.shape).astype(np.uint8)
    pictures[:, SIDE // 2 :, SIDE // 2 :] = thumbnails[:, ::2, ::2]
    return pictures


def _swap(images: Tensor, donors: Tensor) -> Tensor:
    """Keep each pixel's luminance, and give it the chroma of the donor's pixel of the same luminance rank."""
    own, given = luminance(images), luminance(donors)
    chroma = (donors - given).flatten(2)
    own_order, given_order = (stable_order(x.flatten(2)).expand_as(chroma) for x in (own, given))
    return own + torch.empty_like(chroma).scatter_(2, own_order, chroma.gather(2, given_order)).view(images.shape)


def _examine(tester: Tester, swap: Swap) -> Finding:
    """Among gray images the swap changes nothing, so a tint is tried. That is a sensitivity, and sets no status."""
    finding, hue, drop = tester.measure(swap), None, Estimate()
    if finding.changes_too_little and tester.pixels.shape[1] == 3 and tester.searched:
        tints = {hue: Swap(partial(_tinted, color=color)) for hue, color in _HUES.items()}
        hue = min(tints, key=lambda hue: [*map(np.mean, tester.ask(tints[hue], np.arange(tester.searched)))])
        drop = tester.drop_under("tint", tints[hue])
    flagged = status_of(drop, _TINT_THRESHOLD).flagged
    tint = {"drop": drop.value, "interval": drop.interval, "flagged": flagged, "hue": hue}
    return finding.replacing(details={"tint": tint})


def _tell(finding: Finding) -> Told:
    if not (tint := finding.details.get("tint")) or not tint["flagged"]:
        return Told()
    return Told(
        remark=f"A {tint['hue']} tint of {_TINT_LEVELS} in 255 lowers accuracy by {points(tint['drop'])} points (95% "
        f"interval {span(tint['interval'])}). That matters only if the model will see tinted images."
    )


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """Hues differ in brightness, so the donor's brightness and contrast must come along with its chroma."""
    own = luminance(images)
    spread, mean = torch.std_mean(luminance(donors), (2, 3), correction=0, keepdim=True)
    return _swap(images, donors) - own + standardize(own, (2, 3)) * spread + mean


def _statistics(views: ImageViews) -> np.ndarray:
    """For each image, the mean and the spread of each opponent color, and the saturation."""
    found = []
    for chunk in in_chunks(views.thumbnails):
        pixels = OPPONENTS.T @ chunk[:, ::2, ::2].reshape(-1, 3).T.astype(np.float32)
        pixels = pixels.reshape(3, len(chunk), -1)
        found.append(np.stack([*pixels.mean(2), *pixels.std(2), np.hypot(pixels[1], pixels[2]).mean(1)], 1))
    return np.concatenate(found)


def _tinted(images: Tensor, _: Tensor, color: tuple[int, int, int]) -> Tensor:
    tint = images.new_tensor(color).view(1, 3, 1, 1)
    chroma = tint - luminance(tint)
    return images + chroma * (_TINT_LEVELS / 255 / chroma.abs().max())


_ADVICE = (
    "Color also carries the object, so ask whether it defines these classes. If it comes from the light, the camera or "
    "the processing, even those out, or train the color out with skindeep harden."
)
_TINT = {"tint": {"drop": SIGNED_SHARE, "interval": [SIGNED_SHARE] * 2, "flagged": SHARE, "hue": ""}}
_UNCHANGED = "these images hardly differ in color"
CUE = Cue(
    "color",
    "color",
    Scan(_see, 0.5, _ADVICE, _isolate, "examples, each on its mean color"),
    # Unbiased models of natural images reach 0.16, and more for green frogs.
    Swap(_swap, 0.2, 0.35, if_unchanged=_UNCHANGED, examine=_examine, details=_TINT, tell=_tell),
    Augment(_augment, frozenset({"color"}), is_default=True),
    carries_object=True,
    described_by=("colors", "light"),
)
