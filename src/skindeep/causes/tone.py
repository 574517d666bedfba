"""How light the images are: exposure, contrast, gamma and negatives. All channels are treated alike."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.trait import Change, Correction, Trait, thinned
from skindeep.transforms.color import luminance

_RANKS, _LEVELS = np.linspace(0.001, 0.999, 200), 1021  # each level of 8 bits is one of these


def matching_curve(site: Tensor, home: Tensor) -> Change:
    """The rising curve that gives the first values the histogram of the second."""
    given, wanted = (np.quantile(thinned(images).cpu().numpy(), _RANKS) for images in (site, home))
    knots, tied = np.unique(given, return_inverse=True)
    targets = [np.median(wanted[tied == index]) for index in range(len(knots))]
    table = torch.tensor(np.interp(np.linspace(0, 1, _LEVELS), knots, targets)).to(site)
    return lambda images: table[(images.clamp(0, 1) * (_LEVELS - 1)).round().int()]


def _levelled(images: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    own_spread, own_mean = torch.std_mean(luminance(thinned(images)), (1, 2, 3), correction=0, keepdim=True)
    return ((images - own_mean) * spread / own_spread.clamp(min=0.01) + mean).clamp(0, 1)


def _corrections(site: Tensor, home: Tensor) -> Iterator[Correction]:
    given, wanted = luminance(thinned(site)), luminance(thinned(home))
    mean, spread = wanted.mean(), wanted.std((1, 2, 3), correction=0).mean()
    words = _describe(float(given.mean() - mean), float(given.std((1, 2, 3), correction=0).mean() - spread))
    yield Correction(matching_curve(site, home), words)
    yield Correction(lambda images: _levelled(images, mean, spread), "The site's exposure differs from yours.")

    swapped, curve = "Light and dark are swapped at the site.", matching_curve(1 - site, home)
    yield Correction(lambda images: curve(1 - images), swapped)
    yield Correction(lambda images: (images + 1 - 2 * luminance(images)).clamp(0, 1), swapped)


def _describe(lightness: float, contrast: float) -> str:
    if abs(lightness) > abs(contrast):
        return f"The site's images are {'lighter' if lightness > 0 else 'darker'} than yours."
    return f"The site's images have {'more' if contrast > 0 else 'less'} contrast than yours."


TONE = Trait("tone", "Matching the tones", _corrections, recolors=True)
