"""Choosing a cure from an audit's findings, and the settings that suit it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

from skindeep.core.folders import Json
from skindeep.display.wording import listing
from skindeep.learn.findings import Finding, curable, findings_of
from skindeep.learn.methods.cure import Cure
from skindeep.learn.settings import careful_rate, count_weights
from skindeep.models.classifier import Classifier

# From this pull on, the cue does most of the model's work. Below it, the cue is one piece of evidence among others.
_DOMINANT = 0.35
# Color and texture are real evidence in most photographs, so a pretrained model loses all of one only from here on.
_OVERWHELMING = 0.6
_HIGHEST_RATE = 3e-3
_UNEVEN = 3  # the largest class over the smallest
_PLACES = ("border", "patch", "background")
_EFFECTS = {
    "color": "the color of another",
    "texture": "the texture of another",
    "cast": "another's cast, brightness and contrast",
    "grain": "another's sharpness, noise and compression",
    "border": "another border",
    "background": "another background",
    "patch": "that patch from another",
    "light": "other light",
    "tint": "a random tint",
    "focus": "another focus",
    "resurface": "now and then a random surface or a drawn look",
}


@dataclass(frozen=True)
class Situation:
    """The model and its training data."""

    pretrained: bool = False
    gray: bool = False
    masks: bool = False
    groups: tuple[str, ...] = ()
    uneven: bool = False


class Prescription(NamedTuple):
    method: str
    reasons: list[str]
    gentle: bool
    control: str = "trivialaugment"


def is_uneven(labels: Iterable[object]) -> bool:
    sizes = Counter(labels).values()
    return max(sizes) >= _UNEVEN * min(sizes)


def fine_tuning(model: Classifier, gentle: bool, pretrained: bool) -> dict[str, float]:
    if pretrained:
        usual = {"careful": True, "steps": 850, "batch_size": 32}  # 29,920 views, with any for the head
        strong = {"crop": 0.6, "lr": float(f"{3 * careful_rate(model):.1g}")}
        return usual | ({"crop": 0.5, "keep_start": 0.5, "fit_head": False} if gentle else strong)
    # A small network must relearn its features to drop a shortcut, at a rate that would wreck a large one.
    rate = min(_HIGHEST_RATE, max(1, count_weights(model)) ** -0.5) / (2 if gentle else 1)
    shift = min(model.preprocess.size) // (8 if gentle else 16)
    settings = {"steps": 1500, "batch_size": 64, "lr": float(f"{rate:.1g}"), "shift": shift}
    # Going part of the way back wins back clean accuracy, but would bring a strong shortcut back too.
    return settings | {"keep_start": 0.3} if gentle else settings


def prescribe(audit: Json, scan: Json | None, keep: Collection[str], situation: Situation) -> Prescription:
    found = findings_of(audit, scan)
    found = curable(found if situation.pretrained else _leading(found), keep)
    cure = (_for_pretrained if situation.pretrained else _for_small)(found, keep, situation)
    reasons = [finding.reason for finding in found.values()] or ["No cue that may be changed is flagged."]
    reasons.append(_treatment(cure))
    if "background" in found and not situation.masks:
        reasons.append("DATA has no masks, so the border stands in for the background.")
    evens_classes = situation.pretrained and situation.uneven
    if situation.groups:
        reasons.append(f"Each pair of a class and a {listing(situation.groups)} is drawn equally often.")
    elif evens_classes:
        reasons.append("The classes differ in size, so the cure and the control draw each equally often.")
    method = _spec(cure) + "+balanced" * bool(situation.groups or evens_classes)
    return Prescription(method, reasons, cure.gentle or cure.spare, "trivialaugment" + "+balanced" * evens_classes)


def as_first_released(audit: Json, keep: Collection[str], cure: Cure) -> Prescription:
    """For a folder whose cure is already chosen."""
    found = curable(findings_of(audit, None), keep)
    reasons = [found[cue].reason for cue in ("color", "texture") if cue in found and found[cue].overall]
    reasons = reasons or ["No cue that may be changed is flagged."]
    return Prescription(_spec(cure), [*reasons, _treatment(cure)], cure.gentle, "erm")


def _leading(found: Mapping[str, Finding]) -> dict[str, Finding]:
    """A small network pays dearly for each change, and one shortcut shows in several swaps."""
    overall = {cue: finding for cue, finding in found.items() if finding.overall}
    chosen = overall or {
        cue: finding for cue, finding in found.items() if finding.strongest >= _DOMINANT or not finding.strongest
    }
    surface = max((chosen[cue].pull for cue in ("color", "texture") if cue in chosen), default=0)
    return {cue: finding for cue, finding in chosen.items() if cue not in _PLACES or finding.pull >= surface}


def _by_place(found: Mapping[str, Finding], situation: Situation) -> Cure:
    surround = "border" in found or "background" in found
    return Cure(
        color=False,
        texture=False,
        patch=tuple(round(edge, 3) for edge in found["patch"].box) if "patch" in found else (),
        border="border" in found if situation.masks else surround,
        background=surround and situation.masks,
        grain="grain" in found,
        light=True,
    )


def _for_small(found: Mapping[str, Finding], keep: Collection[str], situation: Situation) -> Cure:
    """With no finding, the mildest change that `keep` allows."""
    treated = [cue for cue in ("color", "texture") if cue in found]
    if not found:
        treated = [cue for cue in ("texture", "color") if cue not in keep][:1]
    return replace(
        _by_place(found, situation),
        color="color" in treated,
        texture="texture" in treated,
        gentle=bool(treated) and max((finding.pull for finding in found.values()), default=0) < _DOMINANT,
        light=not (found or treated),
        tint="tint" in found,
    )


def _for_pretrained(found: Mapping[str, Finding], keep: Collection[str], situation: Situation) -> Cure:
    swaps, seldom_evidence = _by_place(found, situation), [found[cue] for cue in (*_PLACES, "grain") if cue in found]
    strongest = max((finding.strongest for finding in seldom_evidence), default=0)
    # A colored frame pulls as color too, and its own swap cures it.
    color, texture = (
        found[cue].pull if cue in found and found[cue].pull > strongest else 0 for cue in ("color", "texture")
    )
    is_mild = max(color, texture, *(finding.strength for finding in seldom_evidence)) < _DOMINANT and not swaps.patch
    is_broad = is_mild and ("texture" in found or not (swaps.border or swaps.background))
    return replace(
        swaps,
        color=color >= _OVERWHELMING,
        texture=texture >= _OVERWHELMING,
        cast=color > 0,
        tint="color" not in keep and (not situation.gray or "tint" in found or "color" in found),
        focus="texture" not in keep,
        resurface=(is_broad or texture >= _DOMINANT) and "color" not in keep and "texture" not in keep,
        spare=is_mild,  # untouched images protect clean accuracy, but would keep teaching a strong shortcut
    )


def _spec(cure: Cure) -> str:
    def text(value: bool | tuple[float, ...]) -> str:
        return "-".join(f"{edge:g}" for edge in value) if isinstance(value, tuple) else str(value).lower()

    values = {key.name: getattr(cure, key.name) for key in fields(cure)}
    shown = {key: value for key, value in values.items() if value or key in ("color", "texture", "gentle")}
    return "cure:" + ",".join(f"{key}={text(value)}" for key, value in shown.items())


def _treatment(cure: Cure) -> str:
    changes = [key for key in _EFFECTS if getattr(cure, key)]
    if set(changes) <= {"color", "texture"}:
        cues = " and ".join(changes)
        if cure.gentle:
            return f"So the model learns to give one answer for an image and for a copy with other {cues}."
        return f"So each training image gets the {cues} of another."
    which = "three training images in four" if cure.spare else "training images"
    return f"So {which} get {listing([_EFFECTS[key] for key in changes], len(changes))}."
