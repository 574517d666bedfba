"""What a model answered, for each image of a set under each condition. Every figure is computed from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from skindeep.core.folders import Json
from skindeep.data.matching import name_key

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
    probabilities: np.ndarray | None = None  # a column for each class of the set, in the order of the outputs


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
    # These serve the audit's own summary, and are not stored.
    output_names: Sequence[str] = ()
    notes: Json = field(default_factory=dict)  # what a probe found in its search, under its SPEC

    def __len__(self) -> int:
        return len(self.truth)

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
        )


def rows_by_value(values: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1) if len(values) else []
