"""How light or dark the picture or its object is."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.core.rules import SHARE
from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap, Tester
from skindeep.cues.changes import LIGHTNESS_CUES
from skindeep.cues.features import OPPONENTS, Feature, Quantity
from skindeep.cues.finding import CLASS_THRESHOLD, THRESHOLD, Finding
from skindeep.cues.sight import FITTED_ON
from skindeep.cues.views import SIDE, ImageViews, in_chunks
from skindeep.data.reader import to_float
from skindeep.models.teacher import LEAST_SIDE
from skindeep.transforms.base import Draws
from skindeep.transforms.color import luminance, match_tones, random_gray
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.gray import is_gray

_SETS_APART = 1 / 3  # the share of the variance of lightness that the class explains


def _middle(images: Tensor) -> Tensor:
    """Where an object usually is, for images without masks."""
    return (torch.hypot(*pixel_centers(images)) < 0.6).expand(len(images), 1, -1, -1)


def _see(views: ImageViews, known: ImageViews) -> Seen:
    middle, found = _middle(torch.empty(1, 1, SIDE // 2, SIDE // 2))[0, 0].numpy(), []
    for gray in (chunk[:, ::2, ::2] @ OPPONENTS[:, 0] for chunk in in_chunks(views.thumbnails)):
        found.append([gray.mean((1, 2)), *np.percentile(gray[:, middle], [50, 10, 90], 1)])
    places = "is {side} overall", "is {side} in the middle", "has {side} shadows", "has {side} highlights"
    features: list[Feature] = [
        Quantity(values, f"{place} (brightness {{bound}})", ("darker", "lighter"))
        for values, place in zip(np.hstack(found).round(), places, strict=True)
    ]
    return Seen(features)


def _isolate(views: ImageViews) -> np.ndarray:
    return (views.thumbnails @ OPPONENTS[:, :1]).astype(np.uint8).repeat(3, 3)


def _examine(tester: Tester, swap: Swap) -> Finding:
    """It swaps where the classes differ in lightness: the object alone, or its surroundings too.

    A black coat that is only made lighter is gray, where light ones are cream or ginger. So if lightness sets the
    objects apart, the colors that go with it come along.
    """
    means, truth = [], tester.truth[:FITTED_ON]
    for rows in np.array_split(np.arange(len(truth)), 1 + len(truth) // 32):
        gray, objects = luminance(to_float(tester.pixels[rows])), tester.objects(rows)
        regions = torch.cat([inside := _middle(gray) if objects is None else objects, ~inside], 1)
        means.append((gray * regions).sum((2, 3)) / regions.sum((2, 3)).clamp(min=1))
    own, around = (_explained(values, truth) for values in torch.cat(means).double().T.numpy())
    with_surroundings, with_colors = bool(around >= own / 2), bool(own >= max(_SETS_APART, 2 * around))
    change = partial(swap_tones, with_surroundings=with_surroundings, with_colors=with_colors)
    swap = replace(swap, apply=change, needs=None if objects is None else "objects")
    if tester.pixels.shape[1] != 3 or is_gray(to_float(tester.pixels[:32])).all():
        swap = replace(swap, threshold=THRESHOLD, class_threshold=CLASS_THRESHOLD)  # mostly the scanner's doing
    finding = tester.measure(swap).replacing(details={"surroundings": with_surroundings})
    # The middle misses an object that lies elsewhere. Only in images too small for a teacher is it all there is.
    return finding.unproven() if objects is None and min(tester.pixels.shape[2:]) >= LEAST_SIDE else finding


def swap_tones(
    images: Tensor, donors: Tensor, *objects: Tensor, with_surroundings: bool = True, with_colors: bool = False
) -> Tensor:
    """Each pixel takes the donor's lightness at its own rank, within the object and within the rest."""
    own, given = objects or [_middle(images)] * 2
    if with_colors:
        swapped = match_tones(images, donors, own, given)
    else:
        swapped = images - luminance(images) + match_tones(luminance(images), luminance(donors), own, given)
    return swapped if with_surroundings else torch.where(own, swapped, images)


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """Half become negatives, and a fifth gray. No curve that keeps the order of tones makes a black coat white."""
    return random_gray(torch.where(draws.chance(0.5), 1 - images, images), 0.2, draws)


def _explained(values: np.ndarray, truth: np.ndarray) -> float:
    """The share of the variance that the class explains, beyond what so many classes would by chance."""
    _, classes, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    within = np.square(values - (np.bincount(classes, values) / sizes)[classes]).sum() / max(1, len(truth) - len(sizes))
    return max(0.0, 1 - within / values.var(ddof=1)) if np.ptp(values) > 1e-6 else 0.0


_ADVICE = (
    "Ask whether lightness defines these classes. If not, collect light and dark examples of each, under the same "
    "exposure, or train it out with skindeep harden."
)
_UNCHANGED = "these images hardly differ in tone"
CUE = Cue(
    "tone",
    "tone",
    Scan(_see, 0.5, _ADVICE, _isolate, "examples, in gray"),
    # Unbiased models of natural images reach 0.13, since skies are light.
    Swap(swap_tones, 0.1, 0.35, if_unchanged=_UNCHANGED, examine=_examine, details={"surroundings": SHARE}),
    Augment(_augment, LIGHTNESS_CUES),
    meaning="That is how light or dark the picture or its object is.",
    carries_object=True,
    described_by=("colors", "coats", "light"),
)
