"""The method `cure`. Its keys are the cues, and a few general changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from skindeep.core.errors import require, unknown
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.cues.base import Augment
from skindeep.cues.changes import FILTER_CUES, LIGHTNESS_CUES, POINTWISE_CUES
from skindeep.learn.methods.base import Context, Method, Views
from skindeep.learn.methods.skindeep import restyled
from skindeep.transforms import scene
from skindeep.transforms.base import Draws
from skindeep.transforms.color import match_tones, random_gray

_RESTYLED = 0.4  # the share of images
CURES = {name: cue.cure for name, cue in CUES.items() if cue.cure}
_DEFAULTS = tuple(name for name, cure in CURES.items() if cure.is_default)


class GeneralChange(NamedTuple):
    """What another camera or light would change, whatever the audit found."""

    perturbs: frozenset[str]
    apply: Callable[[Tensor, Context], Tensor]


def _resurfaced(images: Tensor, context: Context) -> Tensor:
    return restyled(context.classifier, _RESTYLED, images, images.clamp(0, 1), context.draws)


def _exposed(images: Tensor, context: Context) -> Tensor:
    whole = torch.ones_like(images[:, :1], dtype=torch.bool)
    return match_tones(images, images.roll(1, 0), whole, whole)


GENERAL = {
    "exposure": GeneralChange(LIGHTNESS_CUES, _exposed),
    "cast": GeneralChange(POINTWISE_CUES, lambda x, _: scene.swap_cast(x, x.roll(2, 0))),
    "gray": GeneralChange(POINTWISE_CUES, lambda x, context: random_gray(x, 0.5, context.draws)),
    "tint": GeneralChange(POINTWISE_CUES, lambda x, context: scene.tinted(x, context.draws)),
    "light": GeneralChange(frozenset(), lambda x, context: scene.relit(x, context.draws)),
    "focus": GeneralChange(
        FILTER_CUES - POINTWISE_CUES | {"waves"}, lambda x, context: scene.refocused(x, context.draws)
    ),
    "resurface": GeneralChange(FILTER_CUES | {"waves"}, _resurfaced),
}


@dataclass
class Cure(Method):
    cues: tuple[str, ...] = _DEFAULTS
    general: tuple[str, ...] = ()
    gentle: bool = False  # each image also stays as it is, and both views must agree
    spare: bool = False  # every fourth image stays as it is, but for harmless cures
    box: tuple[float, ...] = ()  # for the cue that takes one: top, left, bottom and right, as fractions

    def __post_init__(self) -> None:
        chosen = (cure for name, cure in CURES.items() if name in self.cues)
        self._cures = [replace(cure, apply=cure.in_box(self.box)) if cure.in_box else cure for cure in chosen]
        self.suits_graph = not any(cure.needs_host for cure in self._cures)
        self.regions = frozenset(cure.needs for cure in self._cures if cure.needs)
        # An untouched view protects clean accuracy, but would keep teaching a strong shortcut.
        self.views = Views(2, 3.0, with_original=True, supervise_all=True) if self.gentle else Views()

    @classmethod
    def from_pairs(cls, pairs: Mapping[str, str]) -> "Cure":
        known = [*CURES, *GENERAL, "gentle", "spare"]
        if wrong := [key for key in pairs if key not in known]:
            raise unknown("key of method cure:", wrong[0], known)
        boxes = {key: _box(key, text) for key, text in pairs.items() if key in CURES and CURES[key].in_box}

        def is_on(key: str) -> bool:
            return key in boxes or convert(pairs.get(key, key in _DEFAULTS), bool, f"{key} in method cure")

        cues, general = tuple(filter(is_on, CURES)), tuple(filter(is_on, GENERAL))
        require(cues or general, f"cure changes nothing. Turn on one of {', '.join(known[:-2])}.")
        return cls(cues, general, is_on("gentle"), is_on("spare"), *boxes.values())

    def perturbs(self) -> frozenset[str]:
        return frozenset().union(*(cure.perturbs for cure in self._cures), *(GENERAL[k].perturbs for k in self.general))

    def stage(self, inputs: Tensor, move: Callable[[Tensor], Tensor], context: Context) -> Tensor:
        early = [cure for cure in self._cures if cure.before_crop]
        visits = context.unlabelled and "tint" in self.general
        if early or visits:
            images = original = context.classifier.denormalize(inputs)
            for cure in early:
                images = images if cure.is_harmless else self._changed(cure, images, original, context)
            if visits:
                recast = scene.swap_cast(images, _unlabelled(original, context))
                images = torch.where(context.draws.chance(0.5), recast, images)
            if context.unlabelled:  # these show the new place as it is
                images = torch.cat([images[: -context.unlabelled], original[-context.unlabelled :]])
            images = self._sparing(original, images, context.draws)
            for cure in early:
                images = self._changed(cure, images, original, context) if cure.is_harmless else images
            inputs = context.classifier.normalize(images.clamp(0, 1))
        return self._sparing(inputs, move(inputs), context.draws)

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        images = original = context.classifier.denormalize(inputs)
        for cure in self._cures:
            images = images if cure.before_crop else self._changed(cure, images, images, context)
        for key in self.general:
            images = GENERAL[key].apply(images, context)
        return context.classifier.normalize(self._sparing(original, images.clamp(0, 1), context.draws))

    def _changed(self, cure: Augment, images: Tensor, source: Tensor, context: Context) -> Tensor:
        """Each cue takes its donors from another place in the batch, and a setting from the new place if it can."""
        if cure.needs:
            if (masks := getattr(context, cure.needs)) is None:  # a preview has none
                return images
            images, source = (torch.cat([each, masks.to(each)], 1) for each in (images, source))
        if context.unlabelled and cure.before_crop and not cure.needs:
            donors = _unlabelled(source, context)
        else:
            donors = source.roll(1 + self._cures.index(cure) % max(1, len(source) - 1), 0)
        return ((self.gentle and cure.gently) or cure.apply)(images, donors, context.draws)

    def _sparing(self, original: Tensor, changed: Tensor, draws: Draws) -> Tensor:
        if not self.spare:
            return changed
        # By their places in the whole batch, so that the same ones are spared before the crop and after it.
        places = draws.rank + draws.world * torch.arange(draws.count, device=draws.device)
        return torch.where(places.view(-1, 1, 1, 1) % 4 == 3, original, changed)


def _unlabelled(images: Tensor, context: Context) -> Tensor:
    return images[-1 - torch.arange(len(images), device=images.device) % context.unlabelled]


def _box(key: str, text: str) -> tuple[float, ...]:
    box: tuple[float, ...] = convert(text.split("-"), tuple[float, ...], f"{key} in method cure")
    require(
        len(box) == 4 and 0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1,
        f"{key} takes top-left-bottom-right as fractions, as in 0-0-0.2-0.2; found {text}.",
    )
    return box
