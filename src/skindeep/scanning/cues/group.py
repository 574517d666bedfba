"""A column of the data, such as the site or the scanner."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from skindeep.cues.traits import Category, Trait
from skindeep.scanning.cues.base import Cue
from skindeep.scanning.folds import representatives
from skindeep.scanning.learner import look_up
from skindeep.scanning.marks import FACT_BARS
from skindeep.scanning.sample import Sample
from skindeep.scanning.scores import Score


class Group(Cue):
    bars = FACT_BARS
    learner = staticmethod(look_up)

    def __init__(self, sample: Sample, column: str) -> None:
        super().__init__(sample)
        self._column, self.title = column, f"the column {column}"
        self.advice = (
            f"Whatever differs with {column} can stand in for the label. Collect every class at each of its values, or "
            f"hold out whole values for testing. An audit with this --group gives the accuracy at each."
        )

    def measure(self, sample: Sample) -> list[Trait]:
        values, name = sample.groups[self._column], self._column.replace("{", "{{").replace("}", "}}")
        return [Category(np.where(values == "", "(empty)", values), f"has {name} = {{}}")]

    def inputs(self, traits: list[Trait]) -> np.ndarray:
        return traits[0].values

    def descriptions(self) -> list[str]:
        return self.traits[0].values.tolist()

    @cached_property
    def score(self) -> Score | None:
        return None if self._is_too_fine else super().score

    @property
    def _is_too_fine(self) -> bool:
        values = self.traits[0].values
        codes = np.unique(values, return_inverse=True)[1]
        units_of_value = np.bincount(codes[representatives(self.sample.units, codes)])
        return bool((units_of_value[codes] == 1).mean() > 0.5)

    def notes(self) -> Iterator[str]:
        if self._is_too_fine:
            yield f"Most values of {self._column} belong to one image or subject, so they cannot be tested on another."
