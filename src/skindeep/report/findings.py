"""What an audit found, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from skindeep.display.wording import SENSITIVITY, counted, listing, percent, points, span
from skindeep.measure.conditions import SCORES
from skindeep.measure.errors import attraction_sentences
from skindeep.report import shortcuts
from skindeep.report.advice import advice
from skindeep.report.causes import why
from skindeep.report.first_screen import SHOWN, FirstScreen, Highlight, errors_card, example_card
from skindeep.report.readings import Readings, leading_score, look_alike_sentences
from skindeep.results.audit import AuditRecord, SetScores, SliceScores
from skindeep.results.scores import Grouping


class Headline(NamedTuple):
    """The first lines of a comparison."""

    lead: str
    details: list[str]

    @property
    def text(self) -> str:
        return "\n".join([self.lead, *self.details])


def faults(audit: AuditRecord) -> list[Highlight]:
    """Of the model, the worst first. Real failures lead, but leave room for a cause."""
    cues, slices = shortcuts.cue_highlights(audit), [*map(_slice, audit.slices or ())]
    shifts = [_shift(audit, name, bool(cues)) for name in _fallen_shifts(audit)]
    others = [*cues[:1], *_weak_groups(audit), *slices[:1], *cues[1:], *slices[1:]]
    return [*shifts[: SHOWN - 1], *others[:1], *shifts[SHOWN - 1 :], *others[1:]]


def first_screen(audit: AuditRecord) -> FirstScreen:
    own = [sentence for spec, probe in audit.used_probes.items() for sentence in probe.sentences(spec, audit.tree)]
    caution = "These images were all seen in training, so they prove nothing about new ones."
    caution *= audit.main.seen_in_training
    found = faults(audit)
    findings, summary = [*found, *shortcuts.data_highlights(audit)], _accuracies(audit, _fallen_shifts(audit))
    details = [*_two_classes(audit), *shortcuts.remarks(audit)]
    for name, scores in audit.sets.items():
        details += attraction_sentences(f"On the shift {name}", scores.errors_go_to)
    if not all(probe.takes_ordinary_data for probe in audit.used_probes.values()):
        return FirstScreen([Highlight(own[0])], " ".join(own[1:]), "", None, details, caution)
    if not findings and (verdict := shortcuts.no_flag(audit.findings)):
        findings = [Highlight(verdict)]
    untested, step = shortcuts.untested(audit), advice(audit, bool(found), _fallen_shifts(audit))
    return FirstScreen(findings, summary, untested, step, [*details, *own], caution)


def _accuracies(audit: AuditRecord, told: list[str]) -> str:
    """Those that no finding gives."""
    main, score = audit.main, leading_score([audit])
    text = f"Clean accuracy is {percent(main.accuracy.value)} on {counted(main.counted_images, 'image')}"
    text += f" ({main.left_out:,} more were left out as training images)" if main.left_out else ""
    if main.is_uneven and main.balanced_accuracy.value is not None:
        text = (
            f"Balanced accuracy is {percent(main.balanced_accuracy.value)}. {text}, but that favors the common classes"
        )
    sentences = [f"{text}.", (main.needs or "") * (main.balanced_accuracy.value is None)]
    for name, scores in audit.shifts.items():
        figure = percent(getattr(scores, score).value)
        sentences += [f"On {_shift_name(name, scores)}, {SCORES.get(score, score)} is {figure}."] * (name not in told)
    return " ".join(filter(None, [*sentences, *look_alike_sentences(audit)]))


def _shift_name(name: str, scores: SetScores) -> str:
    return f"the shift {name}" + " (seen in training)" * scores.seen_in_training


def _falls(audit: AuditRecord, scores: SetScores) -> tuple[bool, bool]:
    """Whether a shift is clearly below the clean set: overall, and in its worst class."""
    score, label = leading_score([audit]), scores.weakest_class
    usual = audit.main.per_class[label].accuracy if label in audit.main.per_class else audit.main.accuracy
    overall = (getattr(scores, score).high or 0) < (getattr(audit.main, score).low or 0)
    return overall, (scores.per_class[label].accuracy.high or 0) < (usual.low or 0)


def _fallen_shifts(audit: AuditRecord) -> list[str]:
    """The worst first."""
    fallen = {name: scores for name, scores in audit.shifts.items() if scores.fall or any(_falls(audit, scores))}
    return sorted(fallen, key=lambda name: fallen[name].per_class[fallen[name].weakest_class].accuracy.high or 0)


def _shift(audit: AuditRecord, name: str, has_shortcut: bool) -> Highlight:
    scores, score = audit.sets[name], leading_score([audit])
    where, topic = f"On {_shift_name(name, scores)}", f"a fall on the shift {name}"
    label, cause = scores.weakest_class, why(scores)
    worst = f"on the class {label} is {percent(scores.per_class[label].accuracy.value)}"
    home, site = (percent(getattr(own, score).value) for own in (audit.main, scores))
    if not (scores.fall or _falls(audit, scores)[0]):
        overall = f"Over all classes there, {SCORES.get(score, score)} is {site}." * (len(scores.per_class) > 1)
        wrong = errors_card(scores.worst_class.wrong if scores.worst_class else ())
        return Highlight(f"{where}, accuracy {worst}.", overall, wrong, topic)
    told = [cause.headline, cause.evidence]
    told += ["A shortcut may also fail there."] * (has_shortcut and not scores.causes)
    told += [f"Accuracy {worst}."] * (len(scores.per_class) > 1)
    headline = f"{where}, {SCORES.get(score, score)} falls from {home} to {site}."
    return cause._replace(headline=headline, evidence=" ".join(filter(None, told)), topic=topic)


def _slice(found: SliceScores) -> Highlight:
    where = f" of the shift {found.shift}" if found.shift else ""
    words = f": “{found.description}”, by the model's description" if found.description else ""
    evidence = (
        f"Of these {found.images:,}, {percent(found.accuracy.value)} are right, against "
        f"{percent(found.others.accuracy.value)} of {found.others.images:,} others."
    )
    cards = [*errors_card(found.wrong), *example_card(found.right, "Right: others of that class")]
    topic = (
        f"failing groups in the shift {found.shift}" if found.shift else f"a failing group in the class {found.label}"
    )
    return Highlight(
        f"The model fails on a group of like images in the class {found.label}{where}{words}.", evidence, cards, topic
    )


def _weak_groups(audit: AuditRecord) -> Iterator[Highlight]:
    for name, scores in audit.sets.items():
        for column, grouping in scores.groups.items():
            if (grouping.weakest_cells[0].scores.accuracy.high or 0) < (scores.accuracy.low or 0):
                where = f" on the shift {name}" if name else ""
                value, pair = group_sentences(column, grouping, where)
                yield Highlight(pair, value, topic=f"a weak {column}{where}")


def _two_classes(audit: AuditRecord) -> Iterator[str]:
    if len(audit.main.confusion) == audit.model.classes == 2:
        (negative, calm), (positive, alarmed) = audit.main.confusion.items()
        found, false = alarmed[positive], calm[positive]
        yield (
            f"The model finds {found:,} of {sum(alarmed.values()):,} {positive} images, and takes {false:,} of "
            f"{sum(calm.values()):,} {negative} images for {positive}"
            + (f", so {false / (found + false):.1%} of those answers are false." if false else ".")
        )


def largest_drop(readings: Readings) -> Iterator[str]:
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


def group_sentences(column: str, grouping: Grouping, where: str = "") -> tuple[str, str]:
    """Of the weakest value, and of the weakest pair."""
    lowest, worst = grouping.weakest_values[0], grouping.worst
    value = f"The weakest {column}{where} is {lowest.value}, at {percent(lowest.scores.accuracy.value)}."
    if worst.value is None:
        return value, f"The weakest pair of {column} and class{where} is unknown. {grouping.needs}"
    return value, (
        f"The weakest pair of {column} and class{where} is {worst.value_name} with {worst.label}: "
        f"{percent(worst.value)} of {'only ' * worst.too_small}{counted(worst.images, 'image')} "
        f"(95% interval {span([worst.low, worst.high])})."
    )
