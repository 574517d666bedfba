"""What an audit found, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from skindeep.display.wording import SENSITIVITY, counted, listing, percent, points, span
from skindeep.measure.audit_record import AuditRecord, Grouping
from skindeep.measure.conditions import SCORES
from skindeep.measure.errors import attraction_sentences
from skindeep.report.readings import Readings, leading_score
from skindeep.report.shortcuts import shortcut_sentences


class Headline(NamedTuple):
    """The first lines of a report."""

    lead: str
    details: list[str]

    @property
    def text(self) -> str:
        return "\n".join([self.lead, *self.details])


def audit_headline(audit: AuditRecord) -> Headline:
    readings, probes, score, main = Readings.of(audit), audit.probes, leading_score([audit]), audit.main
    found = [each for spec, probe in probes.items() for each in probe.findings(spec, audit.tree)]
    own = [sentence for spec, probe in probes.items() for sentence in probe.sentences(spec, audit.tree)]
    shortcuts = list(shortcut_sentences(found, audit.tree))
    if not all(probe.takes_ordinary_data for probe in probes.values()):
        lead, *details = *own, *shortcuts, *_largest_drop(readings)
    else:
        plain = f"Clean accuracy is {percent(main.accuracy.value)} on {counted(main.images, 'image')}"
        plain += f" ({main.left_out:,} more were left out as training images)" if main.left_out else ""
        if main.is_uneven and main.balanced_accuracy.value is not None:
            lead = " ".join([f"Balanced accuracy is {percent(main.balanced_accuracy.value)}.", *shortcuts[:1]])
            details = [*shortcuts[1:], f"{plain}, but that favors the common classes."]
        else:
            lead, *details = *shortcuts, f"{plain}."
        details += [*_two_classes(audit), *_largest_drop(readings), *own]
    if main.needs and main.balanced_accuracy.value is None:
        lead += f" {main.needs}"
    if main.seen_in_training:
        lead = f"These images were all seen in training, so they prove nothing about new ones. {lead}"
    if shifts := readings.named(score, "shift"):
        (clean_score,), worst = readings.named(score, "clean"), min(shifts, key=lambda r: r.estimate.value or 0)
        where = f"the {'worst ' if len(shifts) > 1 else ''}shift, {worst.metric.title}"
        where += " (seen in training)" if worst.metric.trained_on else ""
        # No swap shows a cue that all classes share, so a reassuring lead must not hide a failure on real images.
        if (worst.estimate.high or 0) < (clean_score.estimate.low or 0):
            lead += f" On {where}, {SCORES.get(score, score)} falls from {clean_score.text} to {worst.text}."
        else:
            details.append(f"On {where}, {SCORES.get(score, score)} is {worst.text}.")
    for name, scores in audit.sets.items():
        details += attraction_sentences(f"On the shift {name}", scores.errors_go_to)
        for column, grouping in scores.groups.items():
            details.append(group_sentence(column, grouping, f" on the shift {name}" if name else ""))
    return Headline(lead, details)


def _two_classes(audit: AuditRecord) -> Iterator[str]:
    if len(audit.main.confusion) == audit.outputs == 2:
        (negative, calm), (positive, alarmed) = audit.main.confusion.items()
        found, false = alarmed[positive], calm[positive]
        yield (
            f"The model finds {found:,} of {sum(alarmed.values()):,} {positive} images, and takes {false:,} of "
            f"{sum(calm.values()):,} {negative} images for {positive}"
            + (f", so {false / (found + false):.1%} of those answers are false." if false else ".")
            + f" Its AUROC is {audit.main.auroc.value:.3f}."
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


def group_sentence(column: str, grouping: Grouping, where: str = "") -> str:
    lowest, worst = grouping.values[0], grouping.worst
    sentence = f"The weakest {column}{where} is {lowest.value}, at {percent(lowest.accuracy.value)}. "
    if worst.accuracy.value is None:
        return f"{sentence}The weakest pair of {column} and class is unknown, since some have no image here."
    return (
        f"{sentence}The weakest pair of {column} and class is {worst.value} with {worst.label}: "
        f"{percent(worst.accuracy.value)} of {'only ' * worst.too_small}{counted(worst.images, 'image')} "
        f"(95% interval {span(worst.accuracy.interval)})."
    )
