"""What `harden.json` holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json, read_result
from skindeep.core.records import Record

Choice = Literal["before", "control", "after"]
MODELS: dict[Choice, str] = {"before": "the starting model", "control": "the control", "after": "the hardened model"}
Needs = Annotated[str | None, Field(exclude_if=lambda needs: needs is None)]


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
    figures: list[Regression] = Field(default_factory=list)


class Gains(Record):
    difference: Estimate = Estimate()  # of the hardened model over the control
    after_vs_before: Estimate = Estimate()
    control_vs_before: Estimate = Estimate()


class Evidence(Gains):
    names: list[str]  # what the gains were measured on
    # Formats 1 and 2 went by plain accuracy and, without a shift, by probes.
    kind: str
    score: str = "accuracy"
    worst_group: dict[str, Gains] = Field(default_factory=dict)  # by column
    needs: Needs = None


class Verdict(Record):
    recommended: Choice | None = None
    reason: str = ""
    beat_control: bool | None
    needs: Needs = None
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
    shifts_not_held_out: list[str] = Field(default_factory=list)


class Alternative(Record):
    teacher: str
    better: bool
    gain: Estimate
    names: list[str]
    weights: dict[str, int]
    seconds_per_image: dict[str, float]
    audit: Json


class HardenRecord(Verdict):
    """A key has a default if an earlier format lacks it."""

    format: int
    version: str
    clean_cost: Estimate
    cure: Training
    differences: dict[str, Json]
    warnings: list[str]
    before: Json
    control: Json
    after: Json
    alternative: Alternative | None = None
    rules: list[Json] = Field(default_factory=list)

    @property
    def audits(self) -> Mapping[str, Json]:
        return {"before": self.before, "control": self.control, "after": self.after}

    @classmethod
    def read(cls, folder: Path) -> "HardenRecord":
        return cls.model_validate(read_result(folder, "harden"))
