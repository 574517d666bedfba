"""What `harden.json` holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from skindeep.core.errors import blame_input
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json, read_result
from skindeep.core.records import IfAny, Record
from skindeep.results.audit import AuditRecord

Choice = Literal["before", "control", "after"]
MODELS: dict[Choice, str] = {"before": "the starting model", "control": "the control", "after": "the hardened model"}
Stage = Literal["safe", "check", "vote", "trial", "average"]


class Regression(Record):
    """A class, a group's value or the worst group, on which a model is worse than another."""

    than: str
    shift: str
    name: str
    earlier: float
    now: float
    difference: Estimate

    @property
    def where(self) -> str:
        return f"{self.name} in the shift {self.shift}" if self.shift else self.name


class ClearlyWorse(Record):
    count: int = 0
    figures: list[Regression] = []


class Gains(Record):
    difference: Estimate = Estimate()  # of the hardened model over the control
    after_vs_before: Estimate = Estimate()
    control_vs_before: Estimate = Estimate()


class Evidence(Gains):
    names: list[str]  # what the gains were measured on
    # Formats 1 and 2 went by plain accuracy and, without a shift, by probes.
    kind: str
    score: str = "accuracy"
    worst_group: dict[str, Gains] = {}  # by column
    needs: IfAny[str] = None


class Verdict(Record):
    recommended: Choice | None = None  # None if no model is fit to ship. Format 1 has no verdict, and so no reason
    reason: str = ""
    beat_control: bool | None
    needs: IfAny[str] = None
    evidence: Evidence
    clearly_worse: ClearlyWorse = ClearlyWorse()


class Training(Record):
    method: str
    control: str = "erm"
    reasons: list[str]
    unlabelled: int | None = None
    teacher: str | None = None
    steps: int
    views: int
    kept: list[str]
    shifts_not_held_out: list[str] = []


class Trial(Record):
    """A remedy, with the evidence for or against it. Scores compare only within a stage."""

    name: str
    chosen: bool
    seconds: float
    stage: Stage
    evidence: str
    score: float | None = None
    accuracies: dict[str, float] = {}  # balanced, on each kind of image behind the score


class SiteRecord(Record):
    """What more from the site would help."""

    labelled: int
    learning_curve: dict[int, float] = {}  # by the labels of each class, a cheap head's balanced accuracy on the rest
    label_first: list[str] = []  # the unlabelled images whose class is most in doubt


class Alternative(Record):
    teacher: str
    better: bool | None  # None without images that it was not trained on
    seen_in_training: bool = False
    sampled: bool = False  # it did no better on a sample, and got no more
    gain: Estimate
    names: list[str]
    weights: dict[str, int]
    seconds_per_image: dict[str, float]
    audit: AuditRecord


class HardenRecord(Verdict):
    """A key has a default if an earlier format lacks it."""

    format: int
    version: str
    clean_cost: Estimate
    cure: Training
    remedies: list[Trial] = []
    site: SiteRecord | None = None
    differences: dict[str, Json]
    warnings: list[str]
    before: AuditRecord
    control: AuditRecord
    after: AuditRecord
    alternative: Alternative | None = None
    rules: list[Json] = []

    @property
    def audits(self) -> Mapping[str, AuditRecord]:
        return {"before": self.before, "control": self.control, "after": self.after}

    @classmethod
    def read(cls, folder: Path) -> "HardenRecord":
        with blame_input(f"Cannot read {folder / 'harden.json'}"):
            return cls.model_validate(read_result(folder, "harden"))
