"""Figures that describe themselves, so that summaries, rules, comparisons and tables need not know what made them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import Range
from skindeep.display.units import PERCENT, Unit
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.statistics import Statistic
from skindeep.models.classifier import History

Path = tuple[str, ...]
Shape = tuple[int, int, int]


@dataclass(frozen=True)
class Contents:
    """What one image set holds."""

    labels: Sequence[str]
    groups: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)  # column, value, labels


@dataclass(frozen=True)
class Scope:
    """All that decides which figures an audit has. It is known before the model runs."""

    shape: Shape
    history: History
    sets: Mapping[str, Contents]
    has_masks: bool = False
    finds_objects: bool = False  # a teacher does

    @property
    def labels(self) -> Sequence[str]:
        return self.sets[MAIN].labels


@dataclass(frozen=True)
class Metric:
    """A figure with an interval. Audits can be compared on it."""

    path: Path  # in audit.json
    measure: Callable[[Observations], Statistic]
    unit: Unit = PERCENT
    direction: Literal[-1, 0, 1] = 1  # which way is better, if either
    title: str = ""  # with one, it is a row in the reports' tables
    meaning: str = ""
    population: str = ""  # for the accuracy on a class or a group, its name; a cure must not cost those unnoticed
    trained_on: bool | None = False
    # The catalog fills these in.
    shift: str = MAIN
    origin: Literal["clean", "shift", "probe", "other"] = "other"
    identity: Hashable = None  # equal across audits for the same figure, however its probe was spelled

    @property
    def name(self) -> str:
        return self.path[-1]

    def read(self, audit: Json) -> Estimate | None:
        """None if the audit is older than this figure."""
        parent = look_up(audit, self.path[:-1])
        return Estimate.at(parent, self.name) if parent and self.name in parent else None


@dataclass(frozen=True)
class Fact:
    """Anything else at a path of audit.json: a count, a flag, a table."""

    path: Path
    find: Callable[[Observations], object]
    outline: object = Range(nested=True)  # what rules are checked against
    shift: str = MAIN


Figure = Metric | Fact


def constant(path: Path, value: object) -> Fact:
    return Fact(path, lambda _: value, value)


def look_up(tree: Json | None, path: Iterable[str]) -> Json | None:
    for key in path:
        tree = (tree or {}).get(key)
    return tree


def merge_at(tree: Json, path: Iterable[str], content: Json) -> None:
    for key in path:
        tree[key] = tree.get(key) or {}
        tree = tree[key]
    tree.update(content)
