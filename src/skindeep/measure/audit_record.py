"""An audit's result as types. The `audit.json` of every format becomes them here, and nowhere else."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from skindeep.core.errors import blame_input
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.cues.finding import Finding, Status
from skindeep.measure.catalog import contents_of
from skindeep.measure.metrics import Contents, Scope
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.probes import stored_probes
from skindeep.measure.probes.base import Probe
from skindeep.models.classifier import History

_NO_TEACHER: Json = {
    "slices": None,
    "teacher": {"name": None, "finds_objects": False, "lacking": "this audit had no teacher"},
}
_UNEVEN = 1.5  # the largest class over the smallest


class ClassScores(NamedTuple):
    images: int
    recall: Estimate
    precision: Estimate
    specificity: Estimate
    recall_under: Mapping[str, Estimate]  # each probe


class GroupScores(NamedTuple):
    """Of one value of a column, or of one class with that value."""

    value: str
    label: str
    images: int
    too_small: bool
    accuracy: Estimate
    balanced_accuracy: Estimate


class Grouping(NamedTuple):
    """The weakest come first."""

    values: Sequence[GroupScores]
    cells: Sequence[GroupScores]
    worst: GroupScores  # with the interval of the minimum; null if a cell is absent
    needs: str  # then, what would settle it


class Example(NamedTuple):
    """An unchanged image, with the model's answer."""

    path: str
    label: str
    prediction: str
    original: str  # its picture's file


class CalibrationBin(NamedTuple):
    images: int
    confidence: float
    accuracy: float


class LookAlikes(NamedTuple):
    """Images that may be copies of training images."""

    images: int = 0
    counted: bool = True  # in the set's figures
    accuracy_with: Estimate = Estimate()
    accuracy_without: Estimate = Estimate()  # null if there are no others


@dataclass(frozen=True)
class SetScores:
    """Of the audited set or a shift, on unchanged images."""

    source: str
    images: int
    skipped: Sequence[tuple[str, str]]  # a file, and the reason
    left_out: int  # since the model was trained on them
    seen_in_training: bool  # all of them, so none was left out
    look_alikes: LookAlikes
    needs: str  # why some figures are null, and what would settle them
    matched_by: str
    subjects: int | None
    accuracy: Estimate
    balanced_accuracy: Estimate
    auroc: Estimate
    ece: Estimate
    per_class: Mapping[str, ClassScores]
    groups: Mapping[str, Grouping]
    confusion: Mapping[str, Mapping[str, int]]
    reliability: Sequence[CalibrationBin]
    errors_go_to: Json | None
    errors: Sequence[Example]  # in a shift, those of the worst class

    @property
    def counted_images(self) -> int:
        return sum(own.images for own in self.per_class.values())

    @property
    def worst_class(self) -> str:
        """By the upper end of its recall's interval, so that a class of two images does not lead."""
        lowest = min(self.per_class, key=lambda label: self.per_class[label].recall.high or 0)
        return self.errors[0].label if self.errors and self.errors[0].label in self.per_class else lowest

    @property
    def is_uneven(self) -> bool:
        """Then plain accuracy flatters a model that ignores the rare classes."""
        counts = [own.images for own in self.per_class.values()]
        return max(counts) >= _UNEVEN * min(counts) and max(counts) - min(counts) > 2


class SliceScores(NamedTuple):
    shift: str
    label: str
    images: int
    accuracy: Estimate
    other_images: int  # of its class
    others_accuracy: Estimate
    description: str | None
    wrong: Sequence[Example]
    right: Sequence[Example]  # from the rest of its class


class AuditRequest(NamedTuple):
    """What advice on the next command goes by."""

    advice: bool
    trainable: bool
    flags: Sequence[str] | None  # None if a shell could not give the model or the data


@dataclass(frozen=True)
class AuditRecord:
    format: int
    model: str
    outputs: int
    shape: tuple[int, int, int]
    history: History
    threshold: float | None
    has_gray: bool
    has_masks: bool
    finds_objects: bool  # a teacher did
    without_teacher: str  # why there was none, or why it found no objects
    request: AuditRequest
    sets: Mapping[str, SetScores]  # the audited set under MAIN, then the shifts
    tree: Json  # with every key of today's format; each probe reads its own entries from it

    @classmethod
    def from_json(cls, stored: Json) -> "AuditRecord":
        with blame_input("The audit's results are damaged"):
            tree = stored if stored["format"] >= 3 else _upgraded(deepcopy(stored))
            tree = _NO_TEACHER | tree
            model, data = tree["model"], tree["data"]
            main = (
                data
                | tree["clean"]
                | {key: tree[key] for key in ("per_class", "groups", "needs", "look_alikes") if key in tree}
            )
            return cls(
                tree["format"],
                model["name"],
                model["classes"],
                (model["preprocessing"]["channels"], *model["preprocessing"]["size"]),
                History(tuple(model["history"]["perturbs"]), model["history"]["complete"]),
                tree["threshold"],
                data["gray"],
                data["masks"],
                tree["teacher"]["finds_objects"],
                tree["teacher"]["lacking"] or "",
                AuditRequest(**tree["request"]),
                {name: _set_scores(entry) for name, entry in ({MAIN: main} | tree["shifts"]).items()},
                tree,
            )

    @property
    def main(self) -> SetScores:
        return self.sets[MAIN]

    @property
    def shifts(self) -> dict[str, SetScores]:
        return {name: scores for name, scores in self.sets.items() if name != MAIN}

    @cached_property
    def slices(self) -> list[SliceScores]:
        return [
            SliceScores(
                entry["shift"],
                entry["label"],
                entry["images"],
                Estimate.from_json(entry["accuracy"]),
                entry["others"]["images"],
                Estimate.from_json(entry["others"]["accuracy"]),
                entry["description"],
                [Example(**one) for one in entry["wrong"]],
                [Example(**one) for one in entry["right"]],
            )
            for entry in self.tree["slices"] or ()
        ]

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for spec, probe in self.probes.items() for finding in probe.findings(spec, self.tree)]

    @cached_property
    def probes(self) -> dict[str, Probe]:
        return stored_probes(self.tree)

    def scope(self, sets: Mapping[str, Observations] | None = None) -> Scope:
        """Without `sets`, it leaves out the figures of each class and of each group's values."""
        contents = {name: contents_of(seen) for name, seen in (sets or {}).items()} or {
            name: Contents((), {column: {} for column in scores.groups}) for name, scores in self.sets.items()
        }
        return Scope(self.shape, self.history, contents, self.has_masks, self.finds_objects)


def _upgraded(stored: Json) -> Json:
    """From formats 1 and 2: with today's keys, and without the all-clears that those gave on no evidence."""
    is_export = PurePath(stored["model"]["name"]).suffix.lower() in (".onnx", ".pt2")
    request = {"advice": True, "trainable": not is_export, "flags": []}
    of_a_set = {"subjects": None, "left_out": 0, "seen_in_training": False}
    tree: Json = {"groups": {}, "scan": None, "threshold": None, "finding": None, "request": request, **stored}
    tree["data"] = of_a_set | {"gray": False, "masks": False} | tree["data"]
    tree["shifts"] = {name: of_a_set | entry for name, entry in tree["shifts"].items()}
    for entry in (tree, *tree["shifts"].values()):
        for grouping in entry.get("groups", {}).values():
            grouping["worst"] = _worst_of_all(grouping)
    scanned = [entry for key in ("cues", "groups") for entry in (tree["scan"] or {}).get(key, {}).values()]
    unsettled = [entry for entry in scanned if entry["status"] in (Status.UNDECIDED, Status.UNTESTED)]
    unsettled += [e for cue, e in (tree["reliance"] or {}).items() if Finding.from_json(cue, e).status != Status.CLEAR]
    for entry in unsettled:
        entry |= {"flagged": entry["flagged"] or None, "needs": "An earlier release made this audit. Run it again."}
    return tree


def _worst_of_all(stored: Json) -> Json:
    """Format 2 passed over the small cells."""
    cells = _grouping(stored).cells
    worst, low = cells[0], min(cell.accuracy.low or 0 for cell in cells)
    about = {"value_name": worst.value, "label": worst.label, "images": worst.images, "too_small": worst.too_small}
    return worst.accuracy._replace(low=low).to_json() | about


def _set_scores(entry: Json) -> SetScores:
    return SetScores(
        **{key: entry[key] for key in ("source", "images", "left_out", "seen_in_training", "matched_by", "subjects")},
        accuracy=Estimate.at(entry, "accuracy"),
        balanced_accuracy=Estimate.at(entry, "balanced_accuracy"),
        auroc=Estimate.at(entry, "auroc"),
        ece=Estimate.at(entry, "ece"),
        skipped=[(file["path"], file["reason"]) for file in entry["skipped"]],
        needs=entry.get("needs", ""),
        look_alikes=_look_alikes(entry.get("look_alikes", {})),
        per_class={label: _class_scores(own) for label, own in entry["per_class"].items()},
        groups={column: _grouping(own) for column, own in entry.get("groups", {}).items()},
        confusion=entry.get("confusion", {}),
        reliability=[CalibrationBin(**own) for own in entry.get("reliability", ()) if own["images"]],
        errors_go_to=entry.get("errors_go_to"),
        errors=[Example(**one) for one in entry.get("worst_class", {}).get("wrong", ())],
    )


def _look_alikes(entry: Json) -> LookAlikes:
    ways = (entry.get(way) or {} for way in ("with", "without"))
    accuracies = (Estimate.at(way.get("clean", way), "accuracy") for way in ways)
    return LookAlikes(entry.get("images", 0), entry.get("counted", True), *accuracies)


def _class_scores(entry: Json) -> ClassScores:
    recall, precision, specificity = (Estimate.at(entry, key) for key in ("accuracy", "precision", "specificity"))
    under = {spec: Estimate.at(own, "accuracy") for spec, own in entry.get("probes", {}).items()}
    return ClassScores(entry["images"], recall, precision, specificity, under)


def _grouping(entry: Json) -> Grouping:
    def scores(value: str, label: str, own: Json) -> GroupScores:
        accuracy, balanced = (Estimate.at(own, key) for key in ("accuracy", "balanced_accuracy"))
        return GroupScores(value, label, own["images"], own["too_small"], accuracy, balanced)

    def weakness(group: GroupScores) -> tuple[float | None, int]:
        return group.accuracy.value, -group.images

    values, worst = entry["values"], entry["worst"]
    cells = (scores(value, label, cell) for value, own in values.items() for label, cell in own["per_class"].items())
    return Grouping(
        sorted((scores(value, "", own) for value, own in values.items()), key=weakness),
        sorted(cells, key=weakness),
        scores(worst["value_name"], worst["label"], worst | {"accuracy": worst}),
        entry.get("needs", ""),
    )
