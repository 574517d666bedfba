"""What a test of one cue found, and the one rule that gives its status."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json

# How far past its margin the interval of a clear cue may reach. With none, no number of images could settle an effect
# that lies on the margin.
TOLERANCE = 0.05
CLASS_MARGIN = 0.2  # high, since one of many classes passes a low margin by chance
_MOST_OF_A_CLASS = 0.5
_LEAST_CHANGED = 0.25  # a cue of two values that is unrelated to the class changes half of the images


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


def status_of(estimate: Estimate, margin: float) -> Status:
    if estimate.low is None or estimate.high is None:
        return Status.UNTESTED
    if estimate.low > margin:
        return Status.FLAGGED
    return Status.CLEAR if estimate.high <= margin + TOLERANCE else Status.UNDECIDED


class Effect(NamedTuple):
    """The accuracy with the cue of the same class, minus that with the cue of another."""

    estimate: Estimate = Estimate()
    images: int = 0
    status: Status = Status.UNTESTED

    @property
    def size(self) -> float:
        return self.estimate.value or 0

    def is_open(self, margin: float, class_margin: float) -> bool:
        """Whether a class keeps its cue from being clear: it was not tried, or its few images point to an effect."""
        is_large = self.size > _MOST_OF_A_CLASS or (self.size > class_margin and (self.estimate.low or 0) > margin)
        return self.status is Status.UNTESTED or (self.status is Status.UNDECIDED and is_large)

    @classmethod
    def from_json(cls, stored: Json, margin: float) -> "Effect":
        estimate = Estimate(stored["pull"], *(stored["interval"] or ()))
        status = stored.get("overall_status") or stored.get("status") or status_of(estimate, margin)
        if status == Status.FLAGGED and not stored["flagged"]:  # formats 1 and 2, for a patch on the object
            status = Status.CLEAR
        return cls(estimate, stored.get("images", 0), Status(status))


@dataclass(frozen=True)
class Finding:
    """How far a model takes the class from one cue."""

    cue: str
    margin: float
    overall: Effect = field(default_factory=Effect)
    per_class: Mapping[str, Effect] = field(default_factory=dict)
    accuracies: tuple[float | None, float | None] = (None, None)  # with the cue of the same class, and of another
    changed: float | None = None  # the share of images that the swap visibly changes
    trained_on: bool | None = False
    details: Mapping[str, Any] = field(default_factory=dict)  # the cue's own, as they are stored
    parts: tuple["Finding", ...] = ()  # of the cues that count toward this one
    class_margin: float = CLASS_MARGIN

    @property
    def with_parts(self) -> tuple["Finding", ...]:
        return self, *self.parts

    @property
    def flagged_classes(self) -> list[str]:
        """The strongest first."""
        flagged = [label for label, effect in self.per_class.items() if effect.status is Status.FLAGGED]
        return sorted(flagged, key=lambda label: -self.per_class[label].size)

    @property
    def open_classes(self) -> list[str]:
        return [label for label, effect in self.per_class.items() if effect.is_open(self.margin, self.class_margin)]

    @property
    def changes_too_little(self) -> bool:
        """Then a low effect says nothing."""
        return self.changed is not None and self.changed < _LEAST_CHANGED

    @property
    def own_status(self) -> Status:
        """Without its parts."""
        if self.overall.status is Status.FLAGGED or self.flagged_classes:
            return Status.FLAGGED
        if self.changes_too_little or self.overall.status is Status.UNTESTED:
            return Status.UNTESTED
        return Status.UNDECIDED if self.open_classes else self.overall.status

    @property
    def status(self) -> Status:
        return min([self.own_status, *(part.status for part in self.parts)], key=list(Status).index)

    @classmethod
    def from_json(cls, cue: str, stored: Json) -> "Finding":
        """From `reliance.CUE` in an audit of any format."""
        parts = {key: entry for key, entry in stored.items() if isinstance(entry, dict) and "threshold" in entry}
        class_margin = stored.get("class_threshold") or stored["threshold"]
        return cls(
            cue,
            stored["threshold"],
            Effect.from_json(stored, stored["threshold"]),
            {label: Effect.from_json(entry, class_margin) for label, entry in stored["per_class"].items()},
            (stored["same_class_accuracy"], stored["other_class_accuracy"]),
            stored.get("changed"),
            stored["trained_on"],
            stored,
            tuple(cls.from_json(key, entry) for key, entry in parts.items()),
            class_margin,
        )
