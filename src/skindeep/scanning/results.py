"""What a scan finds. A stored scan of any format becomes these types here."""

from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.cues.finding import Status


@dataclass(frozen=True)
class ClassFinding:
    accuracy: float | None  # the share of its images that the learner names, if it was large enough to test
    flagged: bool | None
    typical: str | None  # its most common values, for a cue that can be put in words


@dataclass(frozen=True)
class CueFinding:
    title: str  # as in "the border"
    carries_object: bool  # so that a flag may be no shortcut
    status: Status
    per_class: dict[str, ClassFinding]
    balanced_accuracy: Estimate = field(default_factory=Estimate)
    threshold: float | None = None  # the balanced accuracy that its interval must exceed for a flag
    flagged_classes: list[str] = field(default_factory=list)  # the clearest first
    cause: str | None = None  # one sentence; a cue without a flag has one if it came close
    further_causes: list[str] = field(default_factory=list)
    advice: str | None = None
    notes: list[str] = field(default_factory=list)
    needs: str | None = None  # why it is undecided or not tested, and what would settle it

    def to_json(self) -> Json:
        figures = {"balanced_accuracy": self.balanced_accuracy.to_json(), "flagged": self.status.flagged}
        return figures | asdict(self) | figures | {"status": self.status.value}

    @classmethod
    def from_json(cls, stored: Json) -> "CueFinding":
        typed: Json = {
            "status": Status(stored["status"].replace("weak", "clear")),  # format 1 had a fifth, below the threshold
            "balanced_accuracy": Estimate.from_json(stored["balanced_accuracy"]),
            "per_class": {name: ClassFinding(**entry) for name, entry in stored["per_class"].items()},
        }
        return cls(**{key: value for key, value in stored.items() if key != "flagged"} | typed)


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

    @classmethod
    def from_json(cls, stored: Json) -> "CueScan":
        """From scan.json, or from `scan` in audit.json."""
        cues, groups = (
            {name: CueFinding.from_json(e) for name, e in stored[key].items()} for key in ("cues", "groups")
        )
        sample = (stored["sample"][key] for key in ("images", "independent", "untested_classes", "notes"))
        return cls(stored["chance"], cues, groups, *sample)


class Transfer(NamedTuple):
    """How a cue that was learned from DATA does on another set."""

    balanced_accuracy: Estimate
    works: bool | None
    needs: str | None = None

    def to_json(self) -> Json:
        return self._asdict() | {"balanced_accuracy": self.balanced_accuracy.to_json()}

    @classmethod
    def from_json(cls, stored: Json) -> "Transfer":
        return cls(Estimate.from_json(stored["balanced_accuracy"]), stored["works"], stored.get("needs"))


@dataclass(frozen=True)
class Duplicate:
    row: int
    path: str
    label: str


@dataclass(frozen=True)
class Duplicates:
    """The copies within one set."""

    searched: int
    clusters: list[list[Duplicate]]  # those whose labels disagree come first

    @property
    def images(self) -> int:
        """Those that could go, with no picture lost."""
        return sum(map(len, self.clusters)) - len(self.clusters)

    @property
    def conflicts(self) -> list[list[Duplicate]]:
        return [cluster for cluster in self.clusters if len({image.label for image in cluster}) > 1]

    @staticmethod
    def pair(cluster: list[Duplicate]) -> tuple[Duplicate, Duplicate]:
        """Two to show, with different labels if it has any."""
        return cluster[0], max(cluster[1:], key=lambda image: image.label != cluster[0].label)

    def to_json(self) -> Json:
        return {"images": self.images, "conflicts": sum(map(len, self.conflicts)), **asdict(self)}


@dataclass(frozen=True)
class ScannedSet:
    source: str
    images: int  # within --limit
    skipped: list[dict[str, str]]
    classes: int
    duplicates: Duplicates | None  # format 1 did not look for them

    def to_json(self) -> Json:
        return vars(self) | {"duplicates": self.duplicates and self.duplicates.to_json()}

    @classmethod
    def from_json(cls, stored: Json) -> "ScannedSet":
        if found := stored.get("duplicates"):
            found = Duplicates(found["searched"], [[Duplicate(**image) for image in one] for one in found["clusters"]])
        return cls(stored["source"], stored["images"], stored["skipped"], stored["classes"], found)


@dataclass(frozen=True)
class SharedImage:
    row: int
    path: str
    original_row: int  # in DATA
    original_path: str
    label: str = ""
    original_label: str = ""
    conflict: bool = False  # the two labels name different classes


@dataclass(frozen=True)
class OtherSet:
    """The validation set, or a shift."""

    data: ScannedSet
    chance: float | None  # among the classes that it shares with DATA, if there are two
    cues: dict[str, Transfer]
    groups: dict[str, Transfer]
    copies: list[SharedImage]  # those whose labels disagree come first
    shared_subjects: list[int] | None  # None without a column of subjects

    @property
    def conflicts(self) -> int:
        return sum(copy.conflict for copy in self.copies)

    @property
    def files(self) -> list[str]:
        """Those of its files that are named."""
        clusters = self.data.duplicates.clusters if self.data.duplicates else []
        skipped = [entry["path"] for entry in self.data.skipped]
        return [*(copy.path for copy in self.copies), *(image.path for one in clusters for image in one), *skipped]

    def overlap_json(self) -> Json:
        counts = {"images": len(self.copies), "conflicts": self.conflicts}
        if self.shared_subjects is None:
            return counts | {"subjects": None, "needs": "Give --subject, and a column of that name in both sets."}
        return counts | {"subjects": len(self.shared_subjects)}

    def to_json(self) -> Json:
        return self.data.to_json() | {
            "chance": self.chance,
            "cues": {name: transfer.to_json() for name, transfer in self.cues.items()},
            "groups": {name: transfer.to_json() for name, transfer in self.groups.items()},
            "copies": list(map(asdict, self.copies)),
            "shared_subjects": self.shared_subjects,
        }

    @classmethod
    def from_json(cls, stored: Json) -> "OtherSet":
        cues, groups = ({name: Transfer.from_json(e) for name, e in stored[key].items()} for key in ("cues", "groups"))
        copies = [SharedImage(**copy) for copy in stored["copies"]]
        return cls(ScannedSet.from_json(stored), stored["chance"], cues, groups, copies, stored["shared_subjects"])


@dataclass(frozen=True)
class ScanFindings:
    data: ScannedSet
    found: CueScan
    sets: dict[str, OtherSet]
    subject: str | None
    split_command: str | None

    def to_json(self) -> Json:
        return {
            "data": self.data.to_json(),
            **self.found.to_json(),
            "overlap": {name: other.overlap_json() for name, other in self.sets.items()},
            "sets": {name: other.to_json() for name, other in self.sets.items()},
            "subject": self.subject,
            "split_command": self.split_command,
        }

    @classmethod
    def from_json(cls, stored: Json) -> "ScanFindings":
        sets = {name: OtherSet.from_json(entry) for name, entry in stored["sets"].items()}
        data, found = ScannedSet.from_json(stored["data"]), CueScan.from_json(stored)
        return cls(data, found, sets, stored["subject"], stored.get("split_command"))
