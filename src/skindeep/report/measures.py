"""The headline figures of an audit as a flat list: the rows of every table."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from skindeep.display.wording import NO_EVIDENCE, TRAINED_ON, UNKNOWN_HISTORY, counted, percent, points, span

Audit = Mapping[str, Any]
_FILTERS = ("radial", "random")
_MEANINGS = {
    "radial": "fine detail removed",
    "random": "frequencies dropped",
    "noise": "sensor noise added",
    "jpeg": "JPEG compression",
}


@dataclass(frozen=True)
class Measure:
    key: tuple[str, ...]  # equal across audits for the same thing, however its probe was spelled
    name: str
    meaning: str
    path: tuple[str, ...]  # in audit.json, and in a comparison's differences
    value: float | None
    interval: list[float] | None = None
    trained_on: bool | None = False
    in_points: bool = False
    drop: float | None = None
    drop_interval: list[float] | None = None

    @property
    def group(self) -> str:
        return self.key[0]

    @property
    def is_accuracy(self) -> bool:
        return self.path[-1] == "accuracy"

    @property
    def title(self) -> str:
        return f"shift {self.name}" if self.group == "shift" else self.name

    @property
    def text(self) -> str:
        return f"{points(self.value)} pt" if self.in_points and self.value is not None else percent(self.value)

    @property
    def span(self) -> str:
        return span(self.interval)

    @property
    def mark(self) -> str:
        return "" if self.group in ("clean", "shift") else TRAINED_ON[self.trained_on]


def meaning_of(entry: Mapping[str, Any]) -> str:
    return _MEANINGS.get(entry["kind"], "")


def probes_of(audit: Audit, kind: str) -> dict[str, Any]:
    return {spec: entry for spec, entry in audit["probes"].items() if entry["kind"] == kind}


def measures(audit: Audit) -> Iterator[Measure]:
    clean, images = audit["clean"], counted(audit["data"]["images"], "image")
    yield Measure(("clean",), "clean", images, ("clean", "accuracy"), clean["accuracy"], clean["interval"])
    for name, shift in audit["shifts"].items():
        path, images = ("shifts", name, "accuracy"), counted(shift["images"], "image")
        yield Measure(("shift", name), name, images, path, shift["accuracy"], shift["interval"])
    for spec, entry in audit["probes"].items():
        yield from _of_probe(spec, entry)
    if audit["gap"] is not None:
        marks = [entry["trained_on"] for entry in audit["probes"].values() if entry["kind"] in _FILTERS]
        mark = True if True in marks else None if None in marks else False
        meaning = "highest minus lowest of clean and the filters"
        yield Measure(("gap",), "gap", meaning, ("gap",), audit["gap"], None, mark, in_points=True)
    for cue, entry in (audit["reliance"] or {}).items():
        path, meaning = ("reliance", cue, "pull"), f"how far the answer follows a swapped {cue}"
        figures = entry["pull"], entry["interval"], entry["trained_on"]
        yield Measure(("reliance", cue), f"{cue} pull", meaning, path, *figures, in_points=True)


def _of_probe(spec: str, entry: Mapping[str, Any]) -> Iterator[Measure]:
    def measure(key: str, name: str, meaning: str, interval: list[float] | None = None, **more: Any) -> Measure:
        identity = ("probe", entry["kind"], json.dumps(entry["settings"], sort_keys=True), key)
        path = ("probes", spec, key)
        return Measure(identity, name, meaning, path, entry[key], interval, entry["trained_on"], **more)

    if "accuracy" in entry:
        drop = {key: entry[key] for key in ("drop", "drop_interval")}
        yield measure("accuracy", spec, meaning_of(entry), entry["interval"], **drop)
    elif entry["kind"] == "heatmap":
        yield measure("mean_error", f"{spec} error", "mean error under one added wave")
    elif entry["kind"] == "shape-bias":
        yield measure("shape_bias", spec, "shape answers, of those that name either cue", entry["interval"])
        yield measure("shape_share", "shape answers", "of all cue-conflict images")
        yield measure("texture_share", "texture answers", "of all cue-conflict images")


def mark_notes(shown: list[Measure]) -> list[str]:
    """What the marks among these figures mean."""
    marks = {measure.trained_on for measure in shown}
    return [note for mark, note in ((True, NO_EVIDENCE), (None, UNKNOWN_HISTORY)) if mark in marks]


def label_notes(audit: Audit) -> list[str]:
    """What a reader must know of the labels in order to trust an accuracy."""
    outputs = audit["model"]["classes"]
    sets = {"the data": audit["data"]} | {f"the shift {name}": shift for name, shift in audit["shifts"].items()}
    ways = {"name": "by name", "index": "by index, which assumes that both number the classes alike"}
    if len({entry["matched_by"] for entry in sets.values()}) == 1:
        notes = [f"Labels were matched to the model's outputs {ways[audit['data']['matched_by']]}."]
    else:
        notes = [f"The labels of {name} were matched {ways[entry['matched_by']]}." for name, entry in sets.items()]
    return notes + [
        f"The model chose among all its {outputs:,} classes, though {name} holds only {entry['classes']:,}."
        for name, entry in sets.items()
        if entry["classes"] < outputs
    ]
