"""The headline figures of an audit, each with the metric that describes it: the rows of every table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skindeep.core.estimate import Estimate
from skindeep.display.blocks import Cell, figure_cell
from skindeep.display.wording import NO_EVIDENCE, counted, percent
from skindeep.measure.catalog import catalog
from skindeep.measure.conditions import SCORES
from skindeep.measure.metrics import Metric, Path, look_up
from skindeep.results.audit import AuditRecord


@dataclass(frozen=True)
class Reading:
    metric: Metric
    estimate: Estimate

    @property
    def title(self) -> str:
        return f"shift {self.metric.title}" if self.metric.origin == "shift" else self.metric.title

    @property
    def text(self) -> str:
        return self.metric.unit.text(self.estimate.value)

    @property
    def span(self) -> str:
        return self.metric.unit.interval(self.estimate)

    @property
    def heading(self) -> Cell:
        return Cell(self.title, self.metric.meaning, trained_on=self.metric.trained_on)

    def cell(self, is_strong: bool = False) -> Cell:
        return figure_cell(self.estimate, self.metric.unit, is_strong)


@dataclass(frozen=True)
class Readings:
    conditions: list[dict[str, Reading]]  # for the clean set, each shift and each probe: its figures by name
    others: list[Reading]

    @classmethod
    def of(cls, audit: AuditRecord) -> "Readings":
        found = list(_titled(audit))
        conditions: dict[Path, dict[str, Reading]] = {
            reading.metric.path[:-1]: {} for reading in found if reading.metric.name == "accuracy"
        }
        others = []
        for reading in found:
            parent, name = reading.metric.path[:-1], reading.metric.name
            if parent in conditions and name in ("accuracy", "drop", *SCORES):
                conditions[parent][name] = reading
            else:
                others.append(reading)
        return cls(list(conditions.values()), others)

    def named(self, name: str, origin: str | None = None) -> list[Reading]:
        return [row[name] for row in self.conditions if name in row and origin in (None, row[name].metric.origin)]

    @property
    def main(self) -> list[Reading]:
        return [*self.named("accuracy"), *self.others]


def _titled(audit: AuditRecord) -> Iterator[Reading]:
    for metric in catalog(audit.scope(), audit.used_probes):
        if isinstance(metric, Metric) and metric.title and (estimate := metric.read(audit.tree)) is not None:
            scores = audit.sets[metric.shift]
            if metric.origin in ("clean", "shift"):
                metric = replace(metric, meaning=counted(scores.counted_images, "image"))
            mark = (look_up(audit.tree, metric.path[:-1]) or {}).get("trained_on", metric.trained_on)
            yield Reading(replace(metric, trained_on=scores.seen_in_training or mark), estimate)


def leading_score(audits: Sequence[AuditRecord]) -> str:
    sets = [scores for audit in audits for scores in audit.sets.values()]
    is_measured = all(scores.balanced_accuracy.value is not None for scores in sets)
    return "balanced_accuracy" if is_measured and any(scores.is_uneven for scores in sets) else "accuracy"


def history_notes(marks: Sequence[bool | None]) -> list[str]:
    unknown = "Training outside skindeep, such as pretraining, may have covered a probe's change."
    return [note for mark, note in ((True, NO_EVIDENCE), (None, unknown)) if mark in marks]


def look_alike_sentences(audit: AuditRecord) -> Iterator[str]:
    for name, scores in audit.sets.items():
        alike, where = scores.look_alikes, f"the shift {name}" if name else "the data"
        if alike.images == scores.images:
            yield f"Every image of {where} looks like a training image, so the figures there may be too high."
        elif alike.images:
            yield (
                f"In {where}, {alike.images:,} of {scores.images:,} images may be copies of training images. "
                f"Accuracy is {percent(alike.accuracies[0])} with them and "
                f"{percent(alike.accuracies[1])} without, and the figures here are those "
                f"{'with' if alike.counted else 'without'}."
            )


def reading_notes(audit: AuditRecord) -> list[str]:
    """What a reader must know of the images, the labels and the intervals in order to trust a figure."""
    sets = {f"the shift {name}" if name else "the data": scores for name, scores in audit.sets.items()}
    ways = {"name": "by name", "index": "by index, which assumes that both number the classes alike"}
    if len({scores.matched_by for scores in sets.values()}) == 1:
        notes = [f"Labels were matched to the model's outputs {ways[audit.main.matched_by]}."]
    else:
        notes = [f"The labels of {name} were matched {ways[scores.matched_by]}." for name, scores in sets.items()]
    for name, scores in sets.items():
        if scores.left_out:
            notes.append(
                f"Left out of {name}: {counted(scores.left_out, 'image')} whose pixels or subject were trained on."
            )
        if scores.seen_in_training:
            notes.append(f"All images of {name} were seen in training.")
        if scores.needs:
            notes.append(f"Some figures of {name} are missing. {scores.needs}")
        if (held := len(scores.per_class)) < audit.model.classes:
            notes.append(
                f"The model chose among all its {audit.model.classes:,} classes, though {name} holds only {held:,}."
            )
        if scores.subjects:
            notes.append(f"Intervals for {name} resample its {counted(scores.subjects, 'subject')}.")
    counts = [entry.get("images", 0) for entry in audit.probes.values() if "drop" in entry]
    if 0 < min(counts, default=0) < audit.main.images:
        notes.append(
            f"The probes, their drops and the gap are measured on a sample of {counted(min(counts), 'image')}."
        )
    if audit.threshold:
        notes.append(f"The second class is chosen from a probability of {audit.threshold:g} on.")
    return notes
