"""What a scan finds. A stored scan of any format becomes these types here."""

from typing import Annotated, NamedTuple

from pydantic import BeforeValidator, computed_field

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.records import Record
from skindeep.cues.finding import Status
from skindeep.display.wording import percent


class ClassFinding(Record):
    accuracy: float | None = None  # the share of its images that the learner names, if it was large enough to test
    flagged: bool | None = None
    typical: str | None = None  # its most common values, for a cue that can be put in words


class CueFinding(Record):
    title: str  # as in "the border"
    carries_object: bool  # so that a flag may be no shortcut
    # Format 1 had a fifth status, below the threshold.
    status: Annotated[Status, BeforeValidator(lambda text: text.replace("weak", "clear"))] = Status.UNTESTED
    per_class: dict[str, ClassFinding]
    balanced_accuracy: Estimate = Estimate()
    threshold: float | None = None  # the balanced accuracy that its interval must exceed for a flag
    flagged_classes: list[str] = []  # the clearest first
    cause: str | None = None  # one sentence; a cue without a flag has one if it came close
    further_causes: list[str] = []
    advice: str | None = None
    notes: list[str] = []
    needs: str | None = None  # why it is undecided or not tested, and what would settle it
    kept: bool = False

    @property
    def is_finding(self) -> bool:
        return self.status is Status.FLAGGED and not self.kept

    def telling(self, chance: float) -> str:
        """A sentence on a flagged cue."""
        accuracy = self.balanced_accuracy.value
        told = f"alone gives {percent(accuracy)} balanced accuracy, where chance is {percent(chance)}"
        return f"{self.title} {'sets a class apart' if accuracy is None else told}. {self.cause}"

    @computed_field
    def flagged(self) -> bool | None:
        return self.status.flagged


class CueRow(NamedTuple):
    kind: str  # "cues" or "groups"
    name: str
    cue: CueFinding


class Sampled(Record):
    images: int
    independent: int  # units among them
    untested_classes: list[str]
    notes: list[str]


class CueScan(Record):
    """It is a part of scan.json, and `scan` in audit.json."""

    chance: float
    cues: dict[str, CueFinding]
    groups: dict[str, CueFinding]
    sample: Sampled
    no_object: bool = False  # the pictures seem to have no one object

    def rows(self, *statuses: Status) -> list[CueRow]:
        """Those that cannot be the object come first. A kept cue is among all, and under no status."""
        rows = [CueRow(kind, name, cue) for kind in ("cues", "groups") for name, cue in getattr(self, kind).items()]
        chosen = (row for row in rows if not statuses or (row.cue.status in statuses and not row.cue.kept))
        return sorted(chosen, key=lambda row: row.cue.carries_object)


class Transfer(Record):
    """How a cue that was learned from DATA does on another set."""

    balanced_accuracy: Estimate = Estimate()
    works: bool | None = None
    needs: str | None = None


class Duplicate(Record):
    row: int
    path: str
    label: str
    equal: bool = False  # another of its cluster has the same pixels; or else it only looks alike


class Duplicates(Record):
    """The copies within one set."""

    searched: int
    clusters: list[list[Duplicate]]  # those whose labels disagree come first

    @computed_field  # type: ignore[prop-decorator]
    @property
    def images(self) -> int:
        """Those that could go, with no picture lost."""
        return sum(map(len, self.clusters)) - len(self.clusters)

    @computed_field
    def conflicts(self) -> int:
        return sum(map(len, self.disagreeing))

    @property
    def disagreeing(self) -> list[list[Duplicate]]:
        return [cluster for cluster in self.clusters if len({image.label for image in cluster}) > 1]

    @staticmethod
    def pair(cluster: list[Duplicate]) -> tuple[Duplicate, Duplicate]:
        """Two to show, with different labels if it has any."""
        return cluster[0], max(cluster[1:], key=lambda image: image.label != cluster[0].label)


class ScannedSet(Record):
    source: str
    images: int  # within --limit
    skipped: list[dict[str, str]]
    classes: int
    duplicates: Duplicates | None = None  # format 1 did not look for them


class SharedImage(Record):
    row: int
    path: str
    original_row: int  # in DATA
    original_path: str
    label: str = ""
    original_label: str = ""
    conflict: bool = False  # the two labels name different classes
    equal: bool = False  # the same pixels; or else the two only look alike


class OtherSet(ScannedSet):
    """The validation set, or a shift."""

    chance: float | None  # among the classes that it shares with DATA, if there are two
    cues: dict[str, Transfer]
    groups: dict[str, Transfer]
    copies: list[SharedImage]  # those whose labels disagree come first
    crowded: int = 0  # images that look like much of DATA, as under one fixed camera, and were taken for distinct
    shared_subjects: list[int] | None  # None without a column of subjects

    def transfer(self, row: CueRow) -> Transfer | None:
        return (self.cues if row.kind == "cues" else self.groups).get(row.name)

    @property
    def conflicts(self) -> int:
        return sum(copy.conflict for copy in self.copies)

    @property
    def equal(self) -> int:
        return sum(copy.equal for copy in self.copies)

    @property
    def overlap(self) -> Json:
        counts = {"images": len(self.copies), "equal": self.equal, "conflicts": self.conflicts}
        if self.shared_subjects is None:
            return counts | {"subjects": None, "needs": "Give --subject, and a column of that name in both sets."}
        return counts | {"subjects": len(self.shared_subjects)}


class ScanRecord(CueScan):
    """All of scan.json."""

    format: int
    version: str
    seed: int
    teacher: dict[str, str] | None = None  # its name, and the device and precision that it ran with
    data: ScannedSet
    sets: dict[str, OtherSet]
    subject: str | None
    split_command: str | None = None
    samples: Json  # the pictures' files, by what they show
    warnings: list[str] = []
    rules: list[Json] = []

    @computed_field
    def overlap(self) -> Json:
        return {name: other.overlap for name, other in self.sets.items()}
