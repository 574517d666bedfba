"""What a scan finds, and its form in JSON."""

from dataclasses import dataclass, field
from enum import StrEnum

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json


class Status(StrEnum):
    FLAGGED = "flagged"
    UNDECIDED = "undecided"  # too few images to place it on either side of the bar
    WEAK = "weak"  # above chance, and below the bar
    CLEAR = "clear"
    UNTESTED = "not tested"


@dataclass(frozen=True)
class ClassFinding:
    accuracy: float | None  # the share of its images that the learner names, if it was large enough to test
    flagged: bool
    typical: str | None  # its most common values, for a cue that can be put in words


@dataclass(frozen=True)
class CueFinding:
    title: str  # as in "the border"
    carries_object: bool  # so that a flag may be no shortcut
    status: Status
    balanced_accuracy: Estimate
    threshold: float | None  # the balanced accuracy from which it is flagged
    per_class: dict[str, ClassFinding]
    flagged_classes: list[str] = field(default_factory=list)  # the clearest first
    cause: str | None = None  # one sentence; a cue without a flag has one if it came close
    further_causes: list[str] = field(default_factory=list)
    advice: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def flagged(self) -> bool:
        return self.status is Status.FLAGGED

    def to_json(self) -> Json:
        return {
            "balanced_accuracy": self.balanced_accuracy.to_json(),
            "flagged": self.flagged,
            "status": self.status.value,
            "threshold": self.threshold,
            "title": self.title,
            "carries_object": self.carries_object,
            "flagged_classes": self.flagged_classes,
            "cause": self.cause,
            "further_causes": self.further_causes,
            "advice": self.advice,
            "notes": self.notes,
            "per_class": {name: vars(entry).copy() for name, entry in self.per_class.items()},
        }


@dataclass(frozen=True)
class CueScan:
    chance: float
    cues: dict[str, CueFinding]
    groups: dict[str, CueFinding]
    sampled: int
    independent: int  # units among the sampled images
    untested_classes: list[str]
    notes: list[str]

    def to_json(self) -> Json:
        return {
            "chance": self.chance,
            "cues": {name: finding.to_json() for name, finding in self.cues.items()},
            "groups": {name: finding.to_json() for name, finding in self.groups.items()},
            "sample": {
                "images": self.sampled,
                "independent": self.independent,
                "untested_classes": self.untested_classes,
                "notes": self.notes,
            },
        }


@dataclass(frozen=True)
class Transfer:
    """How a cue that was learned from DATA does on another set."""

    balanced_accuracy: Estimate
    works: bool | None  # None if DATA has no such cue, or the images are too few to tell

    def to_json(self) -> Json:
        return {"balanced_accuracy": self.balanced_accuracy.to_json(), "works": self.works}


@dataclass(frozen=True)
class Copy:
    row: int
    path: str
    original_row: int  # in DATA
    original_path: str


@dataclass(frozen=True)
class OtherSet:
    """The validation set, or a shift."""

    chance: float | None  # among the classes that it shares with DATA, if there are two
    cues: dict[str, Transfer]
    groups: dict[str, Transfer]
    copies: list[Copy]
    shared_subjects: list[str] | None  # None without a column of subjects

    def overlap_json(self) -> Json:
        return {
            "images": len(self.copies),
            "subjects": None if self.shared_subjects is None else len(self.shared_subjects),
        }

    def to_json(self) -> Json:
        return {
            "chance": self.chance,
            "cues": {name: transfer.to_json() for name, transfer in self.cues.items()},
            "groups": {name: transfer.to_json() for name, transfer in self.groups.items()},
            "copies": [vars(copy).copy() for copy in self.copies],
            "shared_subjects": self.shared_subjects,
        }


def without_untested(content: Json) -> Json:
    """A cue that could not be tested must not pass a rule for being unflagged."""
    return content | {
        kind: {name: None if entry["status"] == Status.UNTESTED else entry for name, entry in content[kind].items()}
        for kind in ("cues", "groups")
    }
