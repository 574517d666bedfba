"""What an audit found, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.display.wording import SENSITIVITY, counted, listing, percent, points, span
from skindeep.measure.conditions import SCORES
from skindeep.measure.errors import attraction_sentences
from skindeep.measure.probes import stored_probes
from skindeep.report.readings import Readings, is_uneven, leading_score, set_entries
from skindeep.report.shortcuts import shortcut_sentences


class Finding(NamedTuple):
    lead: str
    details: list[str]

    @property
    def text(self) -> str:
        return "\n".join([self.lead, *self.details])


def audit_finding(audit: Json) -> Finding:
    readings, probes, score = Readings.of(audit), stored_probes(audit), leading_score([audit])
    cues = [cue for spec, probe in probes.items() for cue in probe.cues(spec, audit)]
    own = [sentence for spec, probe in probes.items() for sentence in probe.sentences(spec, audit)]
    shortcuts = list(shortcut_sentences(cues, audit))
    if not all(probe.takes_ordinary_data for probe in probes.values()):
        lead, *details = *own, *shortcuts, *_largest_drop(readings)
    else:
        images, clean = counted(audit["data"]["images"], "image"), audit["clean"]
        plain = f"Clean accuracy is {percent(clean['accuracy'])} on {images}"
        if score != "accuracy" and is_uneven(audit):
            lead = " ".join([f"Balanced accuracy is {percent(clean[score]['value'])}.", *shortcuts[:1]])
            details = [*shortcuts[1:], f"{plain}, but that favors the common classes."]
        else:
            lead, *details = *shortcuts, f"{plain}."
        details += [*_two_classes(audit), *_largest_drop(readings), *own]
    if shifts := readings.named(score, "shift"):
        (clean_score,), worst = readings.named(score, "clean"), min(shifts, key=lambda r: r.estimate.value or 0)
        where = f"the {'worst ' if len(shifts) > 1 else ''}shift, {worst.metric.title}"
        # No swap shows a cue that all classes share, so a reassuring lead must not hide a failure on real images.
        if (worst.estimate.high or 0) < (clean_score.estimate.low or 0):
            lead += f" On {where}, {SCORES.get(score, score)} falls from {clean_score.text} to {worst.text}."
        else:
            details.append(f"On {where}, {SCORES.get(score, score)} is {worst.text}.")
    for name, entry in set_entries(audit).items():
        details += attraction_sentences(f"On the shift {name}", entry)
        for column, group in entry.get("groups", {}).items():
            details.append(group_sentence(column, group, f" on the shift {name}" if name else ""))
    return Finding(lead, details)


def _two_classes(audit: Json) -> Iterator[str]:
    confusion = audit["clean"].get("confusion", {})
    if len(confusion) == audit["model"]["classes"] == 2:
        (negative, calm), (positive, alarmed) = confusion.items()
        found, false = alarmed[positive], calm[positive]
        yield (
            f"The model finds {found:,} of {sum(alarmed.values()):,} {positive} images, and takes {false:,} of "
            f"{sum(calm.values()):,} {negative} images for {positive}"
            + (f", so {false / (found + false):.1%} of those answers are false." if false else ".")
            + f" Its AUROC is {audit['clean']['auroc']['value']:.3f}."
        )


def _largest_drop(readings: Readings) -> Iterator[str]:
    probed = [row for row in readings.conditions if "drop" in row]
    if clear := [row for row in probed if row["drop"].estimate.sign > 0]:
        worst = max(clear, key=lambda row: row["drop"].estimate.value or 0)
        metric, drop = worst["drop"].metric, worst["drop"].estimate
        yield (
            f"The largest drop is under {metric.title}{f' ({metric.meaning})' if metric.meaning else ''}: "
            f"{points(drop.value)} points (95% interval {span(drop.interval)}), to {worst['accuracy'].text}. "
            + SENSITIVITY
        )
    elif probed:
        yield f"There is no clear drop in accuracy under {listing([row['drop'].metric.title for row in probed])}."


def group_sentence(column: str, group: Json, where: str = "") -> str:
    worst, values = group["worst"], group["values"]
    lowest = min(values, key=lambda value: (values[value]["too_small"], values[value]["accuracy"]["value"]))
    sentence = (
        f"The weakest {column}{where} is {lowest}, at {percent(values[lowest]['accuracy']['value'])}. "
        f"The weakest pair of {column} and class is {worst['value_name']} with {worst['label']}: "
        f"{percent(worst['value'])} of {counted(worst['images'], 'image')} "
        f"(95% interval {span(Estimate.from_json(worst).interval)})"
        + (", though every pair is too small to judge." if worst["too_small"] else ".")
    )
    cells = ((value, label, cell) for value, entry in values.items() for label, cell in entry["per_class"].items())
    if lower := sorted(
        (c["accuracy"]["high"], v, label) for v, label, c in cells if c["accuracy"]["value"] < worst["value"]
    ):
        sentence += f" Lower, but too small to judge: {listing([f'{v} with {label}' for _, v, label in lower], 2)}."
    return sentence
