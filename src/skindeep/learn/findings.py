"""What the audit of a model and the scan of its training data found, as far as a cure needs it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from skindeep.core.folders import Json

CUES = ("color", "texture", "border", "patch", "background")
_NAMES = {"border": "the border", "patch": "a fixed patch", "background": "the background"}
# The cues of the scan that seldom carry the object, and the swap that hides each.
_SCANNED = {"file": "grain", "border": "border"}
_DECIDES_A_CLASS = 0.75  # the low end of the interval of that class's pull


@dataclass(frozen=True)
class Finding:
    cue: str  # one of CUES, or "grain" or "tint", which are parts of texture and color
    reason: str
    pull: float = 0.0  # over all images; 0 for a finding of the scan
    class_pull: float = 0.0  # the highest among the flagged classes
    overall: bool = False  # flagged over all images
    box: tuple[float, ...] = ()
    strength: float = 0.0  # how much of the model's work the cue does

    @property
    def strongest(self) -> float:
        return max(self.pull, self.class_pull)


def findings_of(audit: Json, scan: Json | None) -> dict[str, Finding]:
    found: dict[str, Finding] = {}
    for finding in (*_in_model(audit["reliance"]), *_in_data(scan)):
        found.setdefault(finding.cue, finding)
    return found


def curable(found: Mapping[str, Finding], keep: Collection[str]) -> dict[str, Finding]:
    """Without those whose cure would change a kept cue."""
    spared = {*keep, *(["grain"] if "texture" in keep else []), *(["tint"] if "color" in keep else [])}
    if spared & _NAMES.keys():  # a swap of either may cover any of the three
        spared |= {"border", "background"}
    return {cue: finding for cue, finding in found.items() if cue not in spared}


def _in_model(reliance: Json) -> Iterator[Finding]:
    entries = {cue: reliance.get(cue) for cue in CUES} | {"grain": reliance["texture"].get("grain")}
    for cue, entry in entries.items():
        if not entry or entry["pull"] is None:
            continue
        name, box = _NAMES.get(cue, cue).capitalize(), tuple(entry.get("box") or ())
        classes = {label: own["pull"] for label, own in entry.get("per_class", {}).items() if own["flagged"]}
        highest = max(classes.values(), default=0.0)
        if (entry.get("tint") or {}).get("flagged"):
            yield Finding("tint", "A faint tint changes the answers.", overall=True)
        elif entry["flagged"]:
            reason = f"{name} pulls by {100 * entry['pull']:.0f} points."
            yield Finding(cue, reason, entry["pull"], highest, True, box, _strength(entry))
        elif classes:
            reason = f"{name} pulls by {100 * highest:.0f} points in the class {max(classes, key=classes.__getitem__)}."
            yield Finding(cue, reason, entry["pull"], highest, False, box, _strength(entry))


def _strength(entry: Json) -> float:
    """A rare class counts as much as a common one. The highest of many classes' pulls is mostly a noisy outlier."""
    classes = [own for own in entry.get("per_class", {}).values() if own["pull"] is not None]
    lows = (own["interval"][0] for own in classes if own["flagged"])
    balanced = sum(own["pull"] for own in classes) / max(1, len(classes))
    return float(max(entry["pull"], balanced, *(low for low in lows if low >= _DECIDES_A_CLASS)))


def _in_data(scan: Json | None) -> Iterator[Finding]:
    for key, cue in _SCANNED.items():
        if scan and (entry := scan["cues"][key]) and (entry["flagged"] or entry["flagged_classes"]):
            yield Finding(cue, f"The scan tells the class from {entry['title']}.")
