"""How light the images are: exposure, contrast, gamma and negatives. All channels are treated alike."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.trait import Change, Correction, Trait, blurred, thinned
from skindeep.transforms.color import luminance
from skindeep.transforms.gray import is_gray

_RANKS, _LEVELS = np.linspace(0.001, 0.999, 200), 1021  # each level of 8 bits is one of these
_WHITE = 0.998
_BETTER_SWAPPED = "The model does better on the site's images with light and dark swapped."


def matching_curve(site: Tensor, home: Tensor) -> Change:
    """The rising curve that gives the first values the histogram of the second."""
    given, wanted = (np.quantile(thinned(images).cpu().numpy(), _RANKS) for images in (site, home))
    knots, tied = np.unique(given, return_inverse=True)
    targets = [np.median(wanted[tied == index]) for index in range(len(knots))]
    table = torch.tensor(np.interp(np.linspace(0, 1, _LEVELS), knots, targets)).to(site)
    return lambda images: table[(images.clamp(0, 1) * (_LEVELS - 1)).round().int()]


def _with_soft_highlights(images: Tensor, curve: Change) -> Tensor:
    """What was clipped to white would become a flat patch with a hard edge."""
    toned, least = curve(images), curve(images.new_tensor([_WHITE - 0.01]))
    return torch.where(images > _WHITE, blurred(toned, 2).maximum(least), toned)


def _levelled(images: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """Each image by its own measure, for an exposure that varies."""
    own_spread, own_mean = torch.std_mean(luminance(thinned(images)), (1, 2, 3), correction=0, keepdim=True)
    return ((images - own_mean) * spread / own_spread.clamp(min=0.01) + mean).clamp(0, 1)


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    given, wanted = luminance(thinned(site)), luminance(thinned(home))
    words, mean, spread = _describe(given, wanted), wanted.mean(), wanted.std((1, 2, 3), correction=0).mean()
    yield Correction(partial(_with_soft_highlights, curve=matching_curve(site, home)), words)
    yield Correction(partial(_levelled, mean=mean, spread=spread), words)

    curve = matching_curve(1 - site, home)
    is_negative = _polarity(given) * _polarity(wanted) < -0.5
    swapped = "Light and dark are swapped at the site." if is_negative else _BETTER_SWAPPED
    yield Correction(lambda images: curve(1 - images), swapped)
    if not is_gray(thinned(site)).all() and site.shape[1] == 3:  # the hues may have stayed
        yield Correction(lambda images: (images + 1 - 2 * luminance(images)).clamp(0, 1), swapped)


def _polarity(tones: Tensor) -> float:
    """From 1, where every image is a little light on much dark, to -1 for the reverse."""
    return float((tones - tones.mean((1, 2, 3), keepdim=True)).pow(3).sum((1, 2, 3)).sign().mean())


def _describe(given: Tensor, wanted: Tensor) -> str:
    shadows, highlights = np.subtract(*(np.quantile(tones.cpu().numpy(), [0.03, 0.97]) for tones in (given, wanted)))
    lightness = float(given.mean() - wanted.mean())
    if shadows * highlights < 0 and min(abs(shadows), abs(highlights)) > max(0.03, abs(lightness) / 2):
        return f"The site's images have {'more' if highlights > 0 else 'less'} contrast than yours."
    if abs(lightness) > 0.03:
        return f"The site's images are {'lighter' if lightness > 0 else 'darker'} than yours."
    return "The model does better with the site's tones changed."


TONE = Trait("tone", "Correcting the tones", _corrections, recolors=True)
