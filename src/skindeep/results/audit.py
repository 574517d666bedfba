"""An audit's result. The fields are the keys of `audit.json`, and their defaults serve its earlier formats."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path, PurePath
from typing import Annotated, Any

from pydantic import computed_field, model_validator

from skindeep.causes import Explanation
from skindeep.core.errors import blame_input
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json, read_result
from skindeep.core.records import IfAny, Record
from skindeep.core.rules import COUNT, SHARE, Range
from skindeep.cues.finding import Finding, Findings, Shortcuts
from skindeep.cues.wording import cue_of
from skindeep.measure.catalog import contents_of
from skindeep.measure.metrics import Contents, Scope
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.probes import stored_probes
from skindeep.measure.probes.base import Probe
from skindeep.measure.probes.reliance import with_cues
from skindeep.models.classifier import History
from skindeep.results.scores import Breakdown, Example, Grouping, Scores
from skindeep.scanning.results import CueScan

_UNEVEN = 1.5  # the largest class over the smallest
Count = Annotated[int, Range(1)]


class Skipped(Record):
    path: str
    reason: str


class Images(Record):
    source: str
    images: Count
    skipped: list[Skipped]
    classes: Count
    matched_by: str
    subjects: Annotated[int | None, Range(1)] = None
    left_out: Annotated[int, COUNT] = 0  # since the model was trained on them
    seen_in_training: Annotated[bool, SHARE] = False  # all of them, so none was left out


class AuditedImages(Images):
    sparse: bool
    gray: bool = False
    masks: bool = False


class WorstClass(Record):
    label: str
    wrong: list[Example]


class SetScores(Images, Scores, Breakdown, Explanation):
    """Of a shift or of the audited set, on unchanged images."""

    errors_go_to: Json | None = None
    worst_class: WorstClass | None = None

    @property
    def counted_images(self) -> int:
        return sum(own.images for own in self.per_class.values())

    @property
    def weakest_class(self) -> str:
        """By the upper end of its recall's interval, so that a class of two images does not lead."""
        lowest = min(self.per_class, key=lambda label: self.per_class[label].accuracy.high or 0)
        return self.worst_class.label if self.worst_class else lowest

    @property
    def is_uneven(self) -> bool:
        """Then plain accuracy flatters a model that ignores the rare classes."""
        counts = [own.images for own in self.per_class.values()]
        return max(counts) >= _UNEVEN * min(counts) and max(counts) - min(counts) > 2


class Part(Record):
    images: int
    accuracy: Estimate


class SliceScores(Part):
    shift: str
    label: str
    others: Part  # the rest of its class
    description: str | None
    wrong: list[Example]
    right: list[Example]  # from the others


class AuditedModel(Record):
    name: str
    classes: int
    history: History
    preprocessing: Json


class TeacherUse(Record):
    name: str | None = None
    finds_objects: bool = False
    lacking: str | None = "this audit had no teacher"  # why there was none, or why it found no objects


class DataScan(CueScan):
    seen_in_training: bool = False  # the scan runs no model, so any image is evidence there


class AuditRequest(Record):
    """What advice on the next command goes by."""

    advice: bool
    trainable: bool
    flags: Sequence[str] | None  # None if a shell could not give the model or the data


class AuditRecord(Breakdown):
    format: int
    version: str
    model: AuditedModel
    data: AuditedImages
    warnings: list[str] = []
    seen_in_training: Annotated[bool, SHARE] = False
    clean: Scores
    shifts: dict[str, SetScores]
    probes: dict[str, Json]  # by SPEC. Each probe lays out its own figures, and some add one at the top, such as `gap`
    reliance: Findings | None
    slices: list[SliceScores] | None = None
    unsearched_classes: IfAny[list[dict[str, str]]] = None
    teacher: TeacherUse = TeacherUse()
    scan: DataScan | None = None
    samples: Json = {}
    threshold: float | None = None
    finding: str | None = None
    seed: int
    precision: str
    device: str
    routes: dict[str, str] = {}  # the precision of the clean images, the probes and the teacher
    partly_bf16: bool = False
    request: AuditRequest
    rules: list[Json] = []

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        return _from_format_2(stored) if isinstance(stored, dict) and stored["format"] <= 2 else stored

    @classmethod
    def from_json(cls, stored: Json) -> "AuditRecord":
        with blame_input("The audit's results are damaged"):
            return cls.model_validate(stored)

    @classmethod
    def read(cls, folder: Path) -> "AuditRecord":
        return cls.from_json(read_result(folder, "audit"))

    @cached_property
    def tree(self) -> Json:
        """For what goes by paths: rules and metrics."""
        return self.to_json()

    @cached_property
    def main(self) -> SetScores:
        own = {name: getattr(self, name) for name in Breakdown.model_fields}
        return SetScores.model_construct(**self.data.field_values() | self.clean.field_values() | own)

    @property
    def sets(self) -> dict[str, SetScores]:
        return {MAIN: self.main} | self.shifts

    @computed_field
    def shortcuts(self) -> Shortcuts:
        return Shortcuts.of(self.findings) if self.reliance else Shortcuts()

    @property
    def findings(self) -> list[Finding]:
        return [*(self.reliance or {}).values()]

    @cached_property
    def used_probes(self) -> dict[str, Probe]:
        return with_cues(stored_probes(self.probes), map(cue_of, self.findings))

    def scope(self, sets: Mapping[str, Observations] | None = None) -> Scope:
        """Without `sets`, it leaves out the figures of each class and of each group's values."""
        contents = {name: contents_of(seen) for name, seen in (sets or {}).items()} or {
            name: Contents((), {column: {} for column in scores.groups}) for name, scores in self.sets.items()
        }
        shape = self.model.preprocessing["channels"], *self.model.preprocessing["size"]
        return Scope(shape, self.model.history, contents, self.data.masks, self.teacher.finds_objects)


def _from_format_2(stored: Json) -> Json:
    """Or 1. It loses the all-clears that those gave on no evidence."""
    is_export = PurePath(stored["model"]["name"]).suffix.lower() in (".onnx", ".pt2")
    tree: Json = {"request": {"advice": True, "trainable": not is_export, "flags": []}} | deepcopy(stored)
    for entry in (tree, *tree["shifts"].values()):
        for grouping in entry.get("groups", {}).values():
            grouping["worst"] = Grouping.model_validate(grouping | {"worst": {}}).worst_of_all()
    return tree
