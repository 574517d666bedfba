"""The cure that `harden` builds from an audit's findings. Its keys are the cues, and a few general changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from skindeep.core.errors import require, unknown
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.cues.base import Cue
from skindeep.learn.methods.base import FILTER_CUES, POINTWISE_CUES, Context, Method, Views
from skindeep.learn.methods.skindeep import restyled
from skindeep.transforms import scene
from skindeep.transforms.base import Draws
from skindeep.transforms.color import match_tones, random_gray

_RESTYLED = 0.4  # the share of images


class GeneralChange(NamedTuple):
    """What another camera or light would change, whatever the audit found."""

    words: str
    perturbs: frozenset[str]
    apply: Callable[[Tensor, Context], Tensor]


def _resurfaced(images: Tensor, context: Context) -> Tensor:
    return restyled(context.classifier, _RESTYLED, images, images.clamp(0, 1), context.draws)


def _exposed(images: Tensor, context: Context) -> Tensor:
    whole = torch.ones_like(images[:, :1], dtype=torch.bool)
    return match_tones(images, images.roll(1, 0), whole, whole)


GENERAL = {
    "exposure": GeneralChange("another image's exposure", CUES["tone"].perturbs, _exposed),
    "cast": GeneralChange("another image's color cast", POINTWISE_CUES, lambda x, _: scene.swap_cast(x, x.roll(2, 0))),
    "gray": GeneralChange("often no color", POINTWISE_CUES, lambda x, context: random_gray(x, 0.5, context.draws)),
    "tint": GeneralChange("a random tint", POINTWISE_CUES, lambda x, context: scene.tinted(x, context.draws)),
    "light": GeneralChange("other light", frozenset(), lambda x, context: scene.relit(x, context.draws)),
    "focus": GeneralChange(
        "another focus", FILTER_CUES - POINTWISE_CUES | {"waves"}, lambda x, context: scene.refocused(x, context.draws)
    ),
    "resurface": GeneralChange("now and then a random surface or a drawn look", FILTER_CUES | {"waves"}, _resurfaced),
}


@dataclass
class Cure(Method):
    cues: tuple[Cue, ...] = field(default_factory=lambda: tuple(cue for cue in CUES.values() if cue.is_default))
    general: tuple[str, ...] = ()
    gentle: bool = False  # each image also stays as it is, and both views must agree
    spare: bool = False  # every fourth image stays as it is, but for harmless cures

    def __post_init__(self) -> None:
        self.suits_graph = not any(cue.needs_host for cue in self.cues)

    @classmethod
    def from_pairs(cls, pairs: Mapping[str, str]) -> "Cure":
        curable = {name: cue for name, cue in CUES.items() if cue.is_curable}
        known = [*curable, *GENERAL, "gentle", "spare"]
        if wrong := [key for key in pairs if key not in known]:
            raise unknown("key of method cure:", wrong[0], known)

        def is_on(key: str) -> bool:
            return convert(pairs.get(key, False), bool, f"{key} in method cure")

        asked = {name: "true" for name, cue in curable.items() if cue.is_default} | dict(pairs)
        chosen = (cue.set_to(asked[name]) for name, cue in curable.items() if name in asked)
        cure = cls(tuple(filter(None, chosen)), tuple(filter(is_on, GENERAL)), is_on("gentle"), is_on("spare"))
        require(cure.cues or cure.general, f"cure changes nothing. Turn on one of {', '.join(known[:-2])}.")
        return cure

    def perturbs(self) -> frozenset[str]:
        of_cues = (cue.perturbs for cue in self.cues)
        return frozenset().union(*of_cues, *(GENERAL[key].perturbs for key in self.general))

    def needs_masks(self) -> bool:
        return any(cue.region == "objects" for cue in self.cues)

    def needs_marks(self) -> bool:
        return any(cue.region == "marks" for cue in self.cues)

    def views(self) -> Views:
        # An untouched view protects clean accuracy, but would keep teaching a strong shortcut.
        return Views(2, 3.0, with_original=True, supervise_all=True) if self.gentle else Views()

    def stage(self, inputs: Tensor, move: Callable[[Tensor], Tensor], context: Context) -> Tensor:
        early, visits = [cue for cue in self.cues if cue.before_crop], context.unlabelled and "tint" in self.general
        if early or visits:
            images = original = context.classifier.denormalize(inputs)
            for cue in early:
                images = images if cue.is_harmless else self._changed(cue, images, original, context)
            if visits:
                recast = scene.swap_cast(images, _unlabelled(original, context))
                images = torch.where(context.draws.chance(0.5), recast, images)
            if context.unlabelled:  # these show the new place as it is
                images = torch.cat([images[: -context.unlabelled], original[-context.unlabelled :]])
            images = self._sparing(original, images, context.draws)
            for cue in early:
                images = self._changed(cue, images, original, context) if cue.is_harmless else images
            inputs = context.classifier.normalize(images.clamp(0, 1))
        return self._sparing(inputs, move(inputs), context.draws)

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        images = original = context.classifier.denormalize(inputs)
        for cue in self.cues:
            images = images if cue.before_crop else self._changed(cue, images, images, context)
        for key in self.general:
            images = GENERAL[key].apply(images, context)
        return context.classifier.normalize(self._sparing(original, images.clamp(0, 1), context.draws))

    def _changed(self, cue: Cue, images: Tensor, source: Tensor, context: Context) -> Tensor:
        """Each cue takes its donors from another place in the batch, and a setting from the new place if it can."""
        if cue.region:
            if (masks := getattr(context, cue.region)) is None:  # a preview has none
                return images
            images, source = (torch.cat([each, masks.to(each)], 1) for each in (images, source))
        if context.unlabelled and cue.before_crop and not cue.region:
            donors = _unlabelled(source, context)
        else:
            donors = source.roll(1 + self.cues.index(cue) % max(1, len(source) - 1), 0)
        return (cue.augment_gently if self.gentle else cue.augment)(images, donors, context.draws)

    def _sparing(self, original: Tensor, changed: Tensor, draws: Draws) -> Tensor:
        if not self.spare:
            return changed
        # By their places in the whole batch, so that the same ones are spared before the crop and after it.
        places = draws.rank + draws.world * torch.arange(draws.count, device=draws.device)
        return torch.where(places.view(-1, 1, 1, 1) % 4 == 3, original, changed)


def _unlabelled(images: Tensor, context: Context) -> Tensor:
    return images[-1 - torch.arange(len(images), device=images.device) % context.unlabelled]
