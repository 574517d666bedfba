"""Choosing corrections on a few images of the site. Nothing that is measured here is reported."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.backdrop import BACKDROP, rim_color
from skindeep.causes.color import COLOR
from skindeep.causes.scale import SCALE
from skindeep.causes.sharpness import SHARPNESS
from skindeep.causes.tone import TONE
from skindeep.causes.trait import Correction, Trait, changed, thinned

# Later ones can mimic earlier ones: a curve for each channel is a tone curve too, and that may darken a backdrop.
TRAITS = {trait.name: trait for trait in (SCALE, SHARPNESS, BACKDROP, TONE, COLOR)}

_HEATS = ((20, 8, 3), (48, 4, 2))  # after so many images, so many candidates stay, and at most so many of one trait
_AS_GOOD = 0.8  # of the best gain
_LEAST_GAIN, _MENDED = 0.04, 0.9  # the second is a share of the fall


@dataclass(eq=False)
class Candidate:
    trait: Trait
    correction: Correction
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # for the first images


class Choice(NamedTuple):
    first: Candidate
    second: Candidate | None = None  # of another trait, for images that the first has corrected
    second_alone: Candidate | None = None  # that trait's best for uncorrected ones


@dataclass(frozen=True)
class Search:
    logits: Callable[[Tensor], Tensor]
    home: Tensor  # of the same classes as the site's images
    truth: np.ndarray

    def choose(self, site: Tensor, fall: float) -> Choice | None:
        before, ranked = self._scores(site, 0), self._ranked(TRAITS.values(), site)
        if (first := self._plainest(ranked, site, before)) is None:
            return None
        if self._mean(first.scores - before) > _MENDED * fall:
            return Choice(first)
        site, others = changed(site, [first.correction.change]), [t for t in TRAITS.values() if t is not first.trait]
        second = self._plainest(self._ranked(others, site), site, first.scores)
        # A second correction takes images from the first one's score, so it must be likely to hold.
        if not second or self._mean(added := second.scores - first.scores) < 2 * added.std() / np.sqrt(len(added)):
            return Choice(first)
        return Choice(first, second, next((one for one in ranked if one.trait is second.trait), second))

    def _scores(self, images: Tensor, start: int) -> np.ndarray:
        """The probability of the right class, which tells more than a few answers do."""
        probabilities = self.logits(images).float().softmax(1).nan_to_num().cpu().numpy()
        return probabilities[np.arange(len(images)), self.truth[start : start + len(images)]]

    def _mean(self, scores: np.ndarray) -> float:
        """Each class counts alike."""
        _, classes, sizes = np.unique(self.truth[: len(scores)], return_inverse=True, return_counts=True)
        return float(np.average(scores, weights=1 / sizes[classes]))

    def _ranked(self, traits: Iterable[Trait], site: Tensor) -> list[Candidate]:
        """By successive halving: only the better ones see more images."""
        racing = [Candidate(trait, correction) for trait in traits for correction in trait.corrections(site, self.home)]
        beaten: list[Candidate] = []
        for count, staying, of_a_trait in (*_HEATS, (len(site), 0, 0)):
            for one in racing:
                if len(images := site[len(one.scores) : count]):
                    scores = self._scores(changed(images, [one.correction.change]), len(one.scores))
                    one.scores = np.append(one.scores, scores)
            ranked = sorted(racing, key=lambda one: -self._mean(one.scores))
            racing = _best_of_each_trait(ranked, of_a_trait)[:staying]
            beaten = [one for one in ranked if one not in racing] + beaten
        return beaten

    def _plainest(self, ranked: list[Candidate], site: Tensor, before: np.ndarray) -> Candidate | None:
        """Of those that do about as well as the best, the first trait, unless a later one looks more like home."""
        finalists = _best_of_each_trait([one for one in ranked if len(one.scores) == len(site)])
        gains = {one: self._mean(one.scores - before) for one in finalists}
        if (most := max(gains.values(), default=0)) < _LEAST_GAIN:
            return None
        tied = [
            one for trait in TRAITS.values() for one in gains if one.trait is trait and gains[one] >= _AS_GOOD * most
        ]
        if len(tied) == 1 or not tied[0].trait.recolors:
            return tied[0]
        left = [_unlikeness(changed(site, [one.correction.change]), self.home) for one in tied]
        noise = 0.1 + min(0.2, 0.05 * _unlikeness(site, self.home))
        return next(one for one, unlikeness in zip(tied, left, strict=True) if unlikeness <= min(left) + noise)


def _best_of_each_trait(ranked: list[Candidate], count: int = 1) -> list[Candidate]:
    return [one for at, one in enumerate(ranked) if sum(other.trait is one.trait for other in ranked[:at]) < count]


def _unlikeness(site: Tensor, home: Tensor) -> float:
    """How far apart the sets' tones, tints and backdrops are, in standard deviations of home's images."""

    def looks(images: Tensor) -> Tensor:
        pixels, ranks = thinned(images).flatten(2), torch.tensor([0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
        lightness = pixels.mean(1, keepdim=True)
        tones, tints = lightness.quantile(ranks, 2), (pixels - lightness).quantile(ranks[1::2], 2)
        return torch.cat([*tones, *tints, rim_color(images).flatten(1)], 1)

    spread, mean = torch.std_mean(looks(home), 0, correction=0)
    return float(((looks(site).mean(0) - mean) / (spread + 0.03)).square().mean().sqrt())
