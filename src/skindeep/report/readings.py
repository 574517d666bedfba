"""The headline figures of a stored audit, each with the metric that describes it: the rows of every table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.display.blocks import Cell, figure_cell
from skindeep.display.wording import NO_EVIDENCE, counted
from skindeep.measure.catalog import catalog, stored_scope
from skindeep.measure.conditions import SCORES
from skindeep.measure.metrics import Metric, Path, look_up
from skindeep.measure.observations import MAIN
from skindeep.measure.probes import stored_probes

_UNEVEN = 1.5  # the largest class over the smallest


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
    def of(cls, audit: Json) -> "Readings":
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


def _titled(audit: Json) -> Iterator[Reading]:
    for metric in catalog(stored_scope(audit), stored_probes(audit)):
        if isinstance(metric, Metric) and metric.title and (estimate := metric.read(audit)) is not None:
            if metric.origin in ("clean", "shift"):
                metric = replace(metric, meaning=counted(set_entries(audit)[metric.shift]["images"], "image"))
            mark = (look_up(audit, metric.path[:-1]) or {}).get("trained_on", metric.trained_on)
            yield Reading(replace(metric, trained_on=mark), estimate)


def set_entries(audit: Json) -> dict[str, Json]:
    """The audited set in the form that its shifts have, and the shifts."""
    main = audit["data"] | audit["clean"] | {"per_class": audit["per_class"], "groups": audit.get("groups", {})}
    return {MAIN: main} | audit["shifts"]


def is_uneven(entry: Json) -> bool:
    """Then plain accuracy flatters a model that ignores the rare classes."""
    counts = [own["images"] for own in entry["per_class"].values()]
    return max(counts) >= _UNEVEN * min(counts) and max(counts) - min(counts) > 2


def leading_score(audits: Sequence[Json]) -> str:
    sets = [entry for audit in audits for entry in set_entries(audit).values()]
    is_stored = all("balanced_accuracy" in entry for entry in sets)
    return "balanced_accuracy" if is_stored and any(map(is_uneven, sets)) else "accuracy"


def history_notes(marks: Sequence[bool | None], whose: str = "The model's") -> list[str]:
    unknown = f"{whose} training is not recorded (history unknown), so it may have covered a probe's change."
    return [note for mark, note in ((True, NO_EVIDENCE), (None, unknown)) if mark in marks]


def reading_notes(audit: Json) -> list[str]:
    """What a reader must know of the labels and the intervals in order to trust a figure."""
    outputs = audit["model"]["classes"]
    sets = {f"the shift {name}" if name else "the data": entry for name, entry in set_entries(audit).items()}
    ways = {"name": "by name", "index": "by index, which assumes that both number the classes alike"}
    if len({entry["matched_by"] for entry in sets.values()}) == 1:
        notes = [f"Labels were matched to the model's outputs {ways[audit['data']['matched_by']]}."]
    else:
        notes = [f"The labels of {name} were matched {ways[entry['matched_by']]}." for name, entry in sets.items()]
    for name, entry in sets.items():
        if entry["classes"] < outputs:
            notes.append(
                f"The model chose among all its {outputs:,} classes, though {name} holds only {entry['classes']:,}."
            )
        if entry.get("subjects"):
            notes.append(f"Intervals for {name} resample its {counted(entry['subjects'], 'subject')}.")
    if audit.get("threshold"):
        notes.append(f"The second class is chosen from a probability of {audit['threshold']:g} on.")
    return notes
