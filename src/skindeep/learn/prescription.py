"""Choosing a cure from an audit's findings, and the settings that suit it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from skindeep.cues import CUES
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.cues.wording import phrase
from skindeep.display.wording import listing
from skindeep.learn.methods.cure import CURES, GENERAL
from skindeep.learn.settings import count_weights
from skindeep.models.classifier import Classifier

_DECIDES_A_CLASS = 0.75  # the low end of the interval of that class's effect
_HIGHEST_RATE = 3e-3
_UNEVEN = 3  # the largest class over the smallest
_WORDS = {
    "framing": "a random zoom",
    "tone": "inverted tones half of the time",
    "grain": "other images' sharpness and noise, and a random JPEG quality",
}
Setting = bool | tuple[float, ...]


@dataclass(frozen=True)
class Situation:
    """The model and its training data."""

    pretrained: bool = False
    gray: bool = False
    masks: bool = False
    groups: tuple[str, ...] = ()
    uneven: bool = False
    slices: tuple[str, ...] = ()  # the classes with a group that a slice revealed


class Prescription(NamedTuple):
    method: str
    reasons: list[str]
    gentle: bool
    control: str
    findings: list[Finding]  # of the audit, those that the cure treats


def is_uneven(labels: Iterable[object]) -> bool:
    sizes = Counter(labels).values()
    return max(sizes) >= _UNEVEN * min(sizes)


def fine_tuning(model: Classifier, gentle: bool, pretrained: bool) -> dict[str, float]:
    if pretrained:
        usual = {"careful": True, "steps": 850, "batch_size": 32}  # 29,920 views, with any for the head
        return usual | ({"crop": 0.5, "keep_start": 0.3, "fit_head": False} if gentle else {"crop": 0.6})
    # A small network must relearn its features to drop a shortcut, at a rate that would wreck a large one.
    rate = min(_HIGHEST_RATE, max(1, count_weights(model)) ** -0.5) / (2 if gentle else 1)
    shift = min(model.preprocess.size) // (8 if gentle else 16)
    settings = {"steps": 1500, "batch_size": 64, "lr": float(f"{rate:.1g}"), "shift": shift}
    # Going part of the way back wins back clean accuracy, but would bring a strong shortcut back too.
    return settings | {"keep_start": 0.3} if gentle else settings


def prescribe(
    findings: Sequence[Finding], in_data: Collection[str], keep: Collection[str], situation: Situation
) -> Prescription:
    """Each flagged cue gets its augmentation: on every image if one of them is strong, and else on a part of them.

    `in_data` names the cues that the scan of the training data flagged.
    """
    treated = _treated(findings, keep)
    reasons = [*map(_reason, treated)]
    keys: dict[str, Setting] = {}
    for finding in treated:
        keys |= _keys(finding, situation.pretrained and not _is_strong(finding), situation.masks)
    is_mild = not any(map(_is_strong, treated))
    for cue in (CUES[name] for name in in_data if is_mild):  # a strong shortcut shows in the scan's other cues too
        is_sure = not (cue.carries_object or (cue.scan and cue.scan.needs_teacher))
        if cue.cure and is_sure and cue.name not in keys and _may_change(cue.name, keep):
            keys |= _keys(Finding(cue=cue.name), situation.pretrained, situation.masks)
            reasons.append(f"In the training data, {cue.title} alone tells the class.")
    keys |= dict.fromkeys(_general(keys, is_mild, keep, situation), True)
    if situation.gray:
        keys |= {"gray": False, "tint": False}
    keys = {key: value for key, value in keys.items() if value and _may_change(key, keep)}

    reasons = [*(reasons or ["No cue that may be changed is flagged."]), _treatment(keys, is_mild, situation)]
    evens_classes = situation.pretrained and situation.uneven
    if situation.groups:
        reasons.append(f"Each pair of a class and a {listing(situation.groups)} is drawn equally often.")
    elif situation.slices:
        reasons.append(f"In {listing(situation.slices)}, the group behind a slice is drawn as often as the rest.")
    elif evens_classes:
        reasons.append("The classes differ in size, so the cure and the control draw each equally often.")
    method = _spec(keys | {"spare" if situation.pretrained else "gentle": is_mild})
    method += "+balanced" * bool(situation.groups or situation.slices or evens_classes)
    return Prescription(method, reasons, is_mild, "trivialaugment" + "+balanced" * evens_classes, treated)


def _may_change(key: str, keep: Collection[str]) -> bool:
    perturbs = GENERAL[key].perturbs if key in GENERAL else CURES[key].perturbs
    return perturbs.isdisjoint(CUES[name].part_of or name for name in keep)


def _treated(findings: Sequence[Finding], keep: Collection[str]) -> list[Finding]:
    """A cue that is often real evidence must lead, since a colored frame shows as color too, and in most classes."""
    every = (each for finding in findings for each in finding.with_parts)
    flagged = [f for f in every if f.own_status is Status.FLAGGED and f.cue in CURES and _may_change(f.cue, keep)]
    rival = max((_strength(finding) for finding in flagged if not CUES[finding.cue].carries_object), default=-1)

    def is_treated(finding: Finding) -> bool:
        is_general = finding.overall_status is Status.FLAGGED or _is_strong(finding)
        return not CUES[finding.cue].carries_object or (is_general and _strength(finding) > rival)

    treated = [*filter(is_treated, flagged)]
    has_strong = any(map(_is_strong, treated))
    return [finding for finding in treated if not (has_strong and finding.details.get("masks"))]


def _strength(finding: Finding) -> float:
    """A rare class counts as much as a common one. The highest of many classes' effects is mostly a noisy outlier."""
    classes: Sequence[Effect | Finding] = [effect for effect in finding.per_class.values() if effect.images] or [
        finding
    ]
    lows = (low for effect in classes if (low := effect.estimate.low or 0) >= _DECIDES_A_CLASS)
    return max(finding.size, fmean(effect.size for effect in classes), *lows)


def _is_strong(finding: Finding) -> bool:
    least = finding.threshold + (0.05 if finding.cue == "tone" else 0.3)
    return CURES[finding.cue].is_harmless or (_strength(finding) >= least and not finding.details.get("masks"))


def _keys(finding: Finding, is_mild: bool, has_masks: bool) -> Mapping[str, Setting]:
    if box := finding.details.get("box"):
        return {finding.cue: tuple(round(edge, 3) for edge in box)}
    if finding.cue == "background" and not has_masks:
        return {"border": True, "gray": is_mild and finding.overall_status is Status.FLAGGED}
    mild = {"color": "cast", "texture": "resurface"} if is_mild else {}
    return {"exposure" if finding.details.get("surroundings") else mild.get(finding.cue, finding.cue): True}


def _general(keys: Collection[str], is_mild: bool, keep: Collection[str], situation: Situation) -> list[str]:
    """A pretrained model gains from general changes. A small one pays dearly for each, and gets the mildest or none."""
    if not situation.pretrained:
        return [] if keys else [next((key for key in ("texture", "color") if _may_change(key, keep)), "light")]
    reads_surfaces = any(CUES[key].carries_object for key in keys if key in CUES)
    return ["tint", "light", "focus", *["resurface"] * (is_mild or reads_surfaces)]


def _reason(finding: Finding) -> str:
    size, where = finding.size, ""
    if finding.overall_status is not Status.FLAGGED:
        size, where = (
            finding.per_class[label := finding.classes_that_are(Status.FLAGGED)[0]].size,
            f" in the class {label}",
        )
    return f"Swapping {phrase(finding)} costs the model {100 * size:.0f} points{where}."


def _spec(keys: Mapping[str, Setting]) -> str:
    def text(value: Setting) -> str:
        return "-".join(f"{edge:g}" for edge in value) if isinstance(value, tuple) else str(value).lower()

    values = {name: False for name, cure in CURES.items() if cure.is_default} | {k: v for k, v in keys.items() if v}
    return "cure:" + ",".join(f"{key}={text(value)}" for key, value in values.items())


def _treatment(keys: Collection[str], is_mild: bool, situation: Situation) -> str:
    cues = [CUES[key] for key in keys if key in CUES]
    swapped = [cue.title for cue in cues if cue.name not in _WORDS]
    changes = [f"{listing(swapped)} from other images"] * bool(swapped)
    changes += [
        *filter(None, (_WORDS.get(cue.name) for cue in cues)),
        *(GENERAL[key].words for key in keys if key in GENERAL),
    ]
    if is_mild and not situation.pretrained:
        return f"So the model learns to give one answer for an image and for a copy with {listing(changes)}."
    return f"So {'three training images in four' if is_mild else 'all training images'} get {listing(changes, 9)}."
