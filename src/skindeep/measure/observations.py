"""What a model answered, for each image of a set under each condition. Every figure is computed from this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skindeep.core.folders import Json
from skindeep.core.names import name_key
from skindeep.display.wording import listing

if TYPE_CHECKING:
    from skindeep.measure.slices import Slice

CLEAN = "clean"
MAIN = ""  # the name of the audited set, among the shifts' names
MOST_SCORED_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Answers:
    """Under one condition. Audits of format 1 have no scores."""

    rows: np.ndarray
    outputs: np.ndarray
    score: np.ndarray | None = None  # the probability of the chosen output
    label_score: np.ndarray | None = None
    # A column for each class of the set, in the order of the outputs. Probabilities would tie at 1 for large logits.
    log_odds: np.ndarray | None = None


class Stratum(NamedTuple):
    """A class, or that part of it which has one value in a group's column."""

    label: str
    column: str = ""
    value: str = ""

    def key(self) -> tuple[str, str, str]:
        return name_key(self.label), self.column, name_key(self.value)

    def __str__(self) -> str:
        return f"the class {self.label}" + (f" where {self.column} is {self.value}" if self.column else "")


def strata_of(labels: Sequence[object], groups: Mapping[str, np.ndarray]) -> set[Stratum]:
    pairs = ((column, set(zip(labels, values.tolist(), strict=True))) for column, values in groups.items())
    cells = {Stratum(str(label), column, value) for column, own in pairs for label, value in own}
    return cells | {Stratum(str(label)) for label in set(labels)}


def needs_images(absent: Iterable[Stratum]) -> str:
    """Empty if nothing is absent."""
    names = listing([str(stratum) for stratum in absent], 3, "or")
    return names and (
        f"No image of {names} was measured. Give some that can be read and that the model was not trained on, "
        "and a --limit that reaches them."
    )


_NO_ANSWERS = Answers(np.empty(0, np.int64), np.empty(0, np.int64))


@dataclass(frozen=True, eq=False)
class Observations:
    names: list[str]
    digests: np.ndarray
    labels: list[str]  # as the data spells them
    truth: np.ndarray  # the output that each label matches
    conditions: dict[str, Answers] = field(default_factory=dict)
    groups: Mapping[str, np.ndarray] = field(default_factory=dict)
    subject_names: np.ndarray | None = None
    threshold: float | None = None
    stopped: set[tuple[str, int | None]] = field(default_factory=set)  # pulls that ended early, overall or by output
    absent: Sequence[Stratum] = ()  # in the data, but unsampled, unreadable or left out; no figure may pass them over
    look_alikes: np.ndarray | None = None  # true for an image that may be a copy of a training image
    # These serve the audit's own summary, and are not read back.
    slices: dict[int, "Slice"] = field(default_factory=dict)  # by their places in the audit's list
    output_names: Sequence[str] = ()
    notes: Json = field(default_factory=dict)  # what a probe found in its search, under its SPEC

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def is_look_alike(self) -> np.ndarray:
        return np.zeros(len(self), bool) if self.look_alikes is None else self.look_alikes

    def under(self, condition: str) -> Answers:
        return self.conditions.get(condition, _NO_ANSWERS)

    def add(self, condition: str, answers: Answers) -> None:
        """They come after any that the condition has."""
        if earlier := self.conditions.get(condition):
            both = zip(vars(earlier).items(), vars(answers).values(), strict=True)
            answers = replace(answers, **{key: np.concatenate([a, b]) for (key, a), b in both if a is not None})
        self.conditions[condition] = answers

    def spread(self, condition: str, values: np.ndarray | None) -> np.ndarray:
        """A value for each answer becomes one for each image, with NaN where the condition has none."""
        series = np.full(len(self), np.nan)
        if values is not None:
            series[self.under(condition).rows] = values
        return series

    def correct(self, condition: str = CLEAN, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        answers = self.under(condition)
        if isinstance(rows, slice):
            return self.spread(condition, answers.outputs == self.truth[answers.rows])[rows]
        # Figures by class ask for a few rows, many times over.
        if self._correct.get(condition, (None,))[0] is not answers:
            self._correct[condition] = answers, self.correct(condition)
        return self._correct[condition][1][rows]

    def label_score(self, condition: str = CLEAN) -> np.ndarray:
        return self.spread(condition, self.under(condition).label_score)

    @cached_property
    def _correct(self) -> dict[str, tuple[Answers, np.ndarray]]:
        return {}

    @cached_property
    def classes(self) -> dict[str, np.ndarray]:
        """Each label with its rows, in the order of the model's outputs."""
        return {min(self.labels[row] for row in rows): rows for rows in rows_by_value(self.truth)}

    @cached_property
    def subjects(self) -> np.ndarray:
        """A number for each image's subject. Without subjects each image is one, numbered by its content."""
        if self.subject_names is None:
            return np.argsort(np.lexsort((self.truth, self.digests)))
        return np.unique(self.subject_names, return_inverse=True)[1]

    def absent_in(self, column: str = "", value: str = "") -> list[Stratum]:
        """The classes that have no image with that value or, by default, none at all."""
        return self._absent_by_value.get((column, name_key(value)), [])

    @cached_property
    def _absent_by_value(self) -> dict[tuple[str, str], list[Stratum]]:
        found: dict[tuple[str, str], list[Stratum]] = {}
        for stratum in self.absent:
            found.setdefault(stratum.key()[1:], []).append(stratum)
        return found

    def expecting(self, strata: Iterable[Stratum]) -> "Observations":
        """Those of `strata` that have no image here count as absent."""
        present = {stratum.key() for stratum in strata_of(self.labels, self.groups)}
        absent = {stratum.key(): stratum for stratum in sorted([*self.absent, *strata]) if stratum.key() not in present}
        return replace(self, absent=sorted(absent.values(), key=lambda stratum: stratum.column))

    def only(self, kept: np.ndarray) -> "Observations":
        """The images at which the mask `kept` is true."""
        rows, places = np.flatnonzero(kept), np.cumsum(kept) - 1
        columns = np.isin(np.unique(self.truth), self.truth[rows])

        def remaining(answers: Answers) -> Answers:
            left = {key: held[kept[answers.rows]] for key, held in vars(answers).items() if held is not None}
            if "log_odds" in left:
                left["log_odds"] = left["log_odds"][:, columns]
            return Answers(**left | {"rows": places[left["rows"]]})

        return replace(
            self,
            names=[self.names[row] for row in rows],
            digests=self.digests[rows],
            labels=[self.labels[row] for row in rows],
            truth=self.truth[rows],
            conditions={name: remaining(answers) for name, answers in self.conditions.items()},
            groups={column: values[rows] for column, values in self.groups.items()},
            subject_names=None if self.subject_names is None else self.subject_names[rows],
            look_alikes=self.is_look_alike[rows],
            stopped=set(self.stopped),
            slices={},
            notes=dict(self.notes),
        ).expecting(strata_of(self.labels, self.groups))

    def with_part(self, part: "Observations") -> "Observations":
        """With all that was further found on `part`, which is these images without their look-alikes."""
        rows = np.flatnonzero(~self.is_look_alike)
        columns = np.isin(np.unique(self.truth), part.truth)
        conditions = dict(self.conditions)
        for name, found in part.conditions.items():
            log_odds = found.log_odds if columns.all() else None
            conditions.setdefault(name, replace(found, rows=rows[found.rows], log_odds=log_odds))
        slices = {
            place: one._replace(rows=rows[one.rows], others=rows[one.others]) for place, one in part.slices.items()
        }
        return replace(self, conditions=conditions, slices=slices, stopped=part.stopped)

    def pairing_order(self) -> tuple[np.ndarray, list[tuple[int, str]]]:
        """The rows sorted by content and label, so that two audits of the same images line up."""
        spellings = {label: name_key(label) for label in set(self.labels)}
        keys = list(zip(self.digests.tolist(), map(spellings.__getitem__, self.labels), strict=True))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return np.array(order), [keys[row] for row in order]

    def lined_up_with(self, other: "Observations", rows: np.ndarray) -> "Observations":
        """These answers under the rows and labels of `other`, whose every row is the image of one of our `rows`."""
        places = np.argsort(rows)
        return replace(
            other,
            truth=self.truth[rows],
            conditions={name: replace(found, rows=places[found.rows]) for name, found in self.conditions.items()},
            groups={column: values for column, values in other.groups.items() if column in self.groups},
            subject_names=None if self.subject_names is None else self.subject_names[rows],
            threshold=self.threshold,
            stopped=self.stopped,
            absent=self.absent,
            look_alikes=self.is_look_alike[rows],
        )


def rows_by_value(values: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) if len(values) else []
