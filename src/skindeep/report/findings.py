"""What an audit found, in plain words, and what to run next."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from skindeep.display.wording import SENSITIVITY, counted, listing, percent, points, span
from skindeep.report.measures import Audit, Measure, measures, probes_of


class Finding(NamedTuple):
    lead: str
    details: list[str]

    @property
    def text(self) -> str:
        return "\n".join([self.lead, *self.details])


class Advice(NamedTuple):
    purpose: str
    command: str
    notes: list[str]


def audit_finding(audit: Audit) -> Finding:
    clean = f"Clean accuracy is {percent(audit['clean']['accuracy'])} on {counted(audit['data']['images'], 'image')}."
    found = list(measures(audit))
    sentences = [*_reliance(audit), *(list(_shape_bias(audit)) or [clean]), *_largest_drop(found)]
    lead, details = sentences[0], sentences[1:]
    if shifts := [measure for measure in found if measure.group == "shift"]:
        worst = min(shifts, key=lambda measure: measure.value or 0)
        where = f"the {'worst ' if len(shifts) > 1 else ''}shift, {worst.name}"
        # No swap shows a cue that all classes share, so a reassuring lead must not hide a failure on real images.
        if worst.interval and worst.interval[1] < audit["clean"]["interval"][0]:
            lead += f" On {where}, accuracy falls from {percent(audit['clean']['accuracy'])} to {worst.text}."
        else:
            details.append(f"On {where}, accuracy is {worst.text}.")
    return Finding(lead, details)


def flagged_classes(entry: Mapping[str, Any]) -> list[str]:
    """Strongest first."""
    classes = entry["per_class"]
    return sorted((name for name in classes if classes[name]["flagged"]), key=lambda name: -classes[name]["pull"])


def is_undecided(entry: Mapping[str, Any]) -> bool:
    """Whether the images were too few to place an unflagged pull below the threshold."""
    return not entry["flagged"] and entry["interval"][1] > entry["threshold"]


def _reliance(audit: Audit) -> Iterator[str]:
    cues = {cue: entry for cue, entry in (audit["reliance"] or {}).items() if entry["pull"] is not None}
    if not cues:
        return
    flagged = [cue for cue, entry in cues.items() if entry["flagged"]]
    by_class = {cue: names for cue, entry in cues.items() if (names := flagged_classes(entry))}
    undecided = [cue for cue, entry in cues.items() if is_undecided(entry)]
    if flagged:
        yield f"The model leans on {listing(flagged)}."
    elif by_class:
        yield f"The model leans on {listing(list(by_class))} for some classes."
    elif undecided:
        yield f"The model may lean on {listing(undecided)}: these images do not settle it."
    else:
        yield f"There is no strong sign that the model tells classes apart by {' or '.join(cues)}."
    for cue, entry in sorted(cues.items(), key=lambda item: -item[1]["pull"]):
        sentence = (
            f"{cue.capitalize()} pulls by {points(entry['pull'])} points: accuracy is "
            f"{percent(entry['other_class_accuracy'])} with another class's {cue}, and "
            f"{percent(entry['same_class_accuracy'])} with the same class's."
        )
        if cue in undecided:
            sentence += (
                f" Its interval, {span(entry['interval'])}, includes the threshold of {points(entry['threshold'])}."
            )
        if cue in by_class:
            names = by_class[cue]
            sentence += f" It is flagged for the class{'es' if len(names) > 1 else ''} {listing(names)}."
        yield sentence
    if trained := [cue for cue, entry in cues.items() if entry["trained_on"] and not entry["flagged"]]:
        yield f"The model was trained on changes of {listing(trained)}, so a low pull is no independent evidence."
    if flagged or by_class:
        yield "Reliance is not always a fault: ripe fruit is told by color. Whether it is one here is for you to judge."


def _shape_bias(audit: Audit) -> Iterator[str]:
    for entry in probes_of(audit, "shape-bias").values():
        if entry["shape_bias"] is not None:
            yield f"Between shape and texture, the model follows shape {percent(entry['shape_bias'])} of the time."
        yield (
            f"On {counted(entry['images'], 'image')} where the two conflict, it named the shape for "
            f"{percent(entry['shape_share'])} and the texture for {percent(entry['texture_share'])}. "
            "Clean accuracy here counts the shape as the right answer."
        )


def _largest_drop(found: list[Measure]) -> Iterator[str]:
    probes = [measure for measure in found if measure.drop_interval]
    clear = [measure for measure in probes if measure.drop_interval and measure.drop_interval[0] > 0]
    if clear:
        worst = max(clear, key=lambda measure: measure.drop or 0)
        yield (
            f"The largest drop is under {worst.name}{f' ({worst.meaning})' if worst.meaning else ''}: "
            f"{points(worst.drop)} points (95% interval {span(worst.drop_interval)}), to {worst.text}. {SENSITIVITY}"
        )
    elif probes:
        yield f"There is no clear drop under {listing([measure.name for measure in probes])}."


def advice(audit: Audit) -> Advice | None:
    if probes_of(audit, "shape-bias"):  # the cue-conflict images are no data to harden on
        return None
    model = audit["model"]
    is_export = PurePath(model["name"]).suffix.lower() in (".onnx", ".pt2")
    words = ["skindeep", "harden", "MODEL" if is_export else model["name"], "TRAINING_DATA"]
    words += ["--val", audit["data"]["source"]]
    for name, shift in audit["shifts"].items():
        words += ["--shift", f"{name}={shift['source']}"]
    notes = [
        "MODEL is the model that this export came from."
        if is_export
        else "Add any --weights, --size, --mean, --std and --classes that you gave this audit.",
        "If a cue is real evidence in your task, leave it alone with --keep color or --keep texture.",
    ]
    if not audit["shifts"]:
        notes.append("The best proof is --shift NAME=DATA, with images from another camera, site or season.")
    purpose = "To train against surface cues, and test the cure against a plain control, run:"
    return Advice(purpose, shlex.join([*words, "--out", "hardened"]), notes)
