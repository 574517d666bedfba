"""What a test of one cue found, and the one rule that gives its status, in a scan and in an audit."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializerFunctionWrapHandler, computed_field, model_serializer

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.records import Record
from skindeep.core.rules import COUNT

# How far past its threshold the interval of a clear cue may reach. With none, no number of images could settle an
# effect that lies on the threshold.
TOLERANCE = 0.05
# On a thousand images an interval is up to this wide, so there it may reach as far, and they settle any effect.
WIDE_TOLERANCE, MANY_IMAGES = 0.07, 900
THRESHOLD, CLASS_THRESHOLD = 0.05, 0.2  # the second is high, since one of many classes passes a low one by chance
_MOST_OF_A_CLASS, _MANY_OF_A_CLASS = 0.5, 50  # an effect, and images
_LEAST_CHANGED = 0.25  # a cue of two values that is unrelated to the class changes half of the images
_EARLIER = "An earlier release made this audit. Run it again."


class Status(StrEnum):
    """From the gravest."""

    FLAGGED = "flagged"
    UNDECIDED = "undecided"
    UNTESTED = "not tested"
    CLEAR = "clear"

    @property
    def flagged(self) -> bool | None:
        """None without evidence either way, which fails any rule."""
        return {Status.FLAGGED: True, Status.CLEAR: False}.get(self)


def status_of(estimate: Estimate, threshold: float, tolerance: float = TOLERANCE) -> Status:
    if estimate.low is None or estimate.high is None:
        return Status.UNTESTED
    if estimate.low > threshold:
        return Status.FLAGGED
    return Status.CLEAR if estimate.high <= threshold + tolerance else Status.UNDECIDED


def gravest(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=list(Status).index)


class _Measured(Record):
    pull: float | None = None  # the accuracy with the cue of the same class, minus that with the cue of another
    interval: list[float] | None = None
    images: int = 0
    needs: str | None = None  # what keeps it from being flagged or clear, and what would settle it

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.pull, *(self.interval or ()))

    @property
    def size(self) -> float:
        return self.pull or 0


class Effect(_Measured):
    """Of a cue on one class, or on all."""

    status: Status = Status.UNTESTED
    description: str | None = None

    @classmethod
    def of(cls, estimate: Estimate, threshold: float, images: int = 0) -> "Effect":
        status = status_of(estimate, threshold, WIDE_TOLERANCE if images >= MANY_IMAGES else TOLERANCE)
        return cls(pull=estimate.value, interval=estimate.interval, images=images, status=status)

    @computed_field
    def flagged(self) -> bool | None:
        return self.status.flagged

    def is_in_doubt(self, threshold: float, class_threshold: float) -> bool:
        """Whether this class was not tried, or its images point to a large effect that they do not prove.

        Among many small classes some interval always spans the threshold, so that alone is no doubt.
        """
        is_large = self.size > class_threshold and (self.estimate.low or 0) > threshold
        is_open = self.status is Status.UNDECIDED and (is_large or self.size > _MOST_OF_A_CLASS)
        return is_open or self.status is Status.UNTESTED

    def bearing(self, threshold: float, class_threshold: float) -> Status:
        """What this class makes of its cue's status. With many images it has the tolerance that the cue has."""
        if self.is_in_doubt(threshold, class_threshold + TOLERANCE * (self.images >= _MANY_OF_A_CLASS)):
            return Status.UNDECIDED
        return Status.FLAGGED if self.status is Status.FLAGGED else Status.CLEAR


class Finding(_Measured):
    """How far a model takes the class from one cue: `reliance.CUE` in audit.json."""

    cue: str = Field(exclude=True)
    title: str = ""
    threshold: float = THRESHOLD
    class_threshold: float = CLASS_THRESHOLD
    overall_status: Status = Status.UNTESTED  # without its classes and parts
    per_class: dict[str, Effect] = {}
    same_class_accuracy: float | None = None
    other_class_accuracy: float | None = None
    changed: float | None = None  # the share of images that the swap visibly changes
    trained_on: bool | None = False
    reason: str | None = None  # why it is clear in spite of its effect
    applies: bool = True  # false if these images cannot hold it, as gray ones no color
    kept: bool = False
    details: dict[str, Any] = Field(default={}, exclude=True)  # the cue's own keys
    parts: tuple["Finding", ...] = Field(default=(), exclude=True)  # of the cues that count toward this one

    @model_serializer(mode="wrap")
    def _with_own_keys(self, dump: SerializerFunctionWrapHandler) -> Json:
        return dump(self) | self.details | {part.cue: part.to_json() for part in self.parts}

    @property
    def with_parts(self) -> tuple["Finding", ...]:
        return self, *self.parts

    def classes_that_are(self, status: Status) -> list[str]:
        """By their bearing on the cue, the strongest first."""
        found = (k for k, one in self.per_class.items() if one.bearing(self.threshold, self.class_threshold) is status)
        return sorted(found, key=lambda label: -self.per_class[label].size)

    @property
    def changes_too_little(self) -> bool:
        """Then a low effect says nothing."""
        return self.changed is not None and self.changed < _LEAST_CHANGED

    @property
    def own_status(self) -> Status:
        """Without its parts."""
        classes = [(one.status, one.bearing(self.threshold, self.class_threshold)) for one in self.per_class.values()]
        status = gravest([self.overall_status, *(bearing for _, bearing in classes)])
        overall = self.overall_status is Status.UNDECIDED and self.size > self.threshold
        points_to_effect = overall or (Status.UNDECIDED, Status.UNDECIDED) in classes
        is_untested = self.changes_too_little or self.overall_status is Status.UNTESTED
        return Status.UNTESTED if is_untested and status is not Status.FLAGGED and not points_to_effect else status

    @property
    def counted_status(self) -> Status:
        """Without what is kept, or cannot apply."""
        return gravest([Status.CLEAR, *(one.own_status for one in self.with_parts if one.applies and not one.kept)])

    def unproven(self) -> "Finding":
        """For a test that could have missed the cue: what was clear is not tested."""
        classes = self.unsearched([label for label, one in self.per_class.items() if one.status is Status.CLEAR])
        return classes.replacing(overall_status=Status.UNTESTED) if self.overall_status is Status.CLEAR else classes

    def unsearched(self, labels: Iterable[str]) -> "Finding":
        """These classes had no part in choosing what was swapped, so only a flag tells anything about them."""
        unflagged = (label for label in labels if self.per_class[label].status is not Status.FLAGGED)
        untested = {label: self.per_class[label].replacing(status=Status.UNTESTED) for label in unflagged}
        return self.replacing(per_class=self.per_class | untested)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> Status:
        return gravest(each.own_status for each in self.with_parts)

    @computed_field
    def flagged(self) -> bool | None:
        return self.status.flagged


class Shortcuts(Record):
    """One figure over all cues: `shortcuts` in audit.json."""

    flagged: Annotated[int | None, COUNT] = None  # null if none is flagged, but some are unsettled
    needs: str | None = "This audit tested no cue. Add the probe reliance."

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "Shortcuts":
        findings = list(findings)
        is_earlier = not all(one.title for one in findings)  # its clear cues met weaker rules
        flagged = sum(one.counted_status is Status.FLAGGED for one in findings)
        unsettled = [one for one in findings if one.counted_status.flagged is None]
        if flagged or not (unsettled or is_earlier):
            return cls(flagged=flagged, needs=None)
        needs = (one.needs or f"A part of {one.title} is unsettled." for one in unsettled)
        return cls(needs=_EARLIER if is_earlier else " ".join(needs))


def _status_in(stored: Json, threshold: float) -> Status:
    """Formats 1 and 2 lack some statuses, and call a patch on the object flagged beside a `flagged` of false."""
    status = stored.get("status") or status_of(Estimate.at(stored, "pull"), threshold)
    return Status.CLEAR if status == Status.FLAGGED and not stored["flagged"] else Status(status)


def read_finding(cue: str, stored: Json) -> Finding:
    """From an audit of any format."""
    if is_earlier := "overall_status" not in stored:
        threshold = stored["threshold"]
        classes = {label: own | {"status": _status_in(own, threshold)} for label, own in stored["per_class"].items()}
        stored = stored | {"overall_status": _status_in(stored, threshold), "per_class": classes}
    own = {key: value for key, value in stored.items() if key not in (*Finding.model_fields, "status", "flagged")}
    parts = [
        read_finding(key, own.pop(key)) for key in list(own) if isinstance(own[key], dict) and "threshold" in own[key]
    ]
    given = {"class_threshold": stored["threshold"], **stored, "cue": cue, "details": own, "parts": parts}
    finding = Finding.model_validate(given)
    return finding.replacing(needs=_EARLIER) if is_earlier and finding.status.flagged is None else finding


def _read_all(stored: Json) -> dict[str, Finding]:
    return {cue: one if isinstance(one, Finding) else read_finding(cue, one) for cue, one in stored.items()}


Findings = Annotated[dict[str, Finding], BeforeValidator(_read_all)]
