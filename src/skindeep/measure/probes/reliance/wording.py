"""Each stored pull as a cue for the audit's first lines. Audits of format 1 lack the keys that are read by `get`."""

from collections.abc import Iterator, Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.display.wording import listing, percent, points, span
from skindeep.measure.probes.base import Cue
from skindeep.measure.probes.reliance.cues import KINDS, LEAST_CHANGED, PATCH, PATCH_LEAD, Kind
from skindeep.measure.probes.reliance.tint import LEVELS

_PLACES = (("top left", "top", "top right"), ("left", "center", "right"), ("bottom left", "bottom", "bottom right"))


def cue_of(key: str, entry: Json) -> Cue:
    kind = KINDS[key]
    if entry["pull"] is None:
        reason = "the sample needs two classes, and two images of one class"
        return Cue(kind.name, Estimate(), False, (), False, "", entry["trained_on"], reason, kind.scanned_as)
    grain, classes = entry.get("grain"), _flagged_classes(entry)
    is_found = entry["flagged"] or bool(classes)
    # The first lines rank by pull, so a cue goes by the trial that showed it.
    pulls = [pull_in(entry), *([pull_in(grain)] if grain and grain["flagged"] else [])]
    if (tint := entry.get("tint")) and tint["flagged"]:
        pulls.append(Estimate(tint["drop"], *tint["interval"]))
    return Cue(
        f"{kind.name} at the {place_of(entry['box'])}" if kind is PATCH and is_found else kind.name,
        max(pulls, key=lambda pull: pull.value or 0),
        entry["flagged"],
        classes,
        is_undecided(entry) or (not entry["flagged"] and bool(grain and is_undecided(grain))),
        " ".join(_evidence(kind, entry, classes)),
        entry["trained_on"],
        kind.if_unchanged if is_untested(entry) else "",
        kind.scanned_as,
    )


def pull_in(entry: Json) -> Estimate:
    return Estimate(entry["pull"], *(entry["interval"] or ()))


def is_untested(entry: Json) -> bool:
    changed = entry.get("changed")
    return changed is not None and changed < LEAST_CHANGED and not entry["flagged"] and not _flagged_classes(entry)


def is_object(entry: Json) -> bool:
    """Whether a patch is one part of something larger, and so no mark however much it pulls."""
    around = entry.get("surroundings", {}).get("pull")
    return entry.get("may_be_mark") is False or (around is not None and entry["pull"] <= PATCH_LEAD * around)


def is_undecided(entry: Json) -> bool:
    """The class threshold marks a strong pull. An interval that only includes a lower one leaves little to fear."""
    if entry["flagged"] or entry["pull"] is None or is_untested(entry) or is_object(entry):
        return False
    strong = entry.get("class_threshold", entry["threshold"])
    return bool(entry["interval"][1] > strong or entry["pull"] > entry["threshold"])


def place_of(box: Sequence[float]) -> str:
    top, left, bottom, right = box
    return _PLACES[int(1.5 * (top + bottom))][int(1.5 * (left + right))]


def _flagged_classes(entry: Json) -> list[str]:
    flagged = {label: own["pull"] for label, own in entry["per_class"].items() if own["flagged"]}
    return sorted(flagged, key=flagged.__getitem__, reverse=True)


def _evidence(kind: Kind, entry: Json, classes: list[str]) -> Iterator[str]:
    if is_untested(entry) or entry.get("tint", {}).get("flagged"):
        yield f"The swap of {kind.name} changed only {entry['changed']:.0%} of the images, so its pull says nothing."
    elif kind is PATCH and is_object(entry) and not classes:
        yield (
            f"The strongest patch, at the {place_of(entry['box'])}, pulls by {points(entry['pull'])} points, but it "
            "does not stand out from its surroundings as a mark would."
        )
    else:
        subject = f"The patch at the {place_of(entry['box'])}" if kind is PATCH else kind.name.capitalize()
        yield from _pulls(subject, kind.key, entry)
    if (grain := entry.get("grain")) and (grain["flagged"] or _flagged_classes(grain) or is_undecided(grain)):
        yield from _pulls("Its grain (sharpness, noise or compression, as a camera leaves them)", "grain", grain)
    if (tint := entry.get("tint")) and tint["drop"] is not None:
        yield (
            f"A {tint['hue']} tint of {LEVELS} in 255, the worst of six hues, lowers accuracy by "
            f"{points(tint['drop'])} points (95% interval {span(tint['interval'])})."
        )
    if classes:
        yield f"It is flagged for the class{'es' if len(classes) > 1 else ''} {listing(classes)}."


def _pulls(subject: str, noun: str, entry: Json) -> Iterator[str]:
    yield (
        f"{subject} pulls by {points(entry['pull'])} points: accuracy is {percent(entry['other_class_accuracy'])} "
        f"with another class's {noun}, and {percent(entry['same_class_accuracy'])} with the same class's."
    )
    if is_undecided(entry):
        yield f"Its interval, {span(entry['interval'])}, includes the threshold of {points(entry['threshold'])}."
