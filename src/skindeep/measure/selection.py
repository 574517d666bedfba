"""Which images of a set an audit measures: those within --limit that the model was not trained on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skindeep.copies import read_signatures, was_seen
from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.groups import group_values
from skindeep.measure.observations import Stratum, strata_of


@dataclass(frozen=True)
class HeldOut:
    images: ImageSet
    strata: set[Stratum]  # the classes and the groups' cells that the figures must cover
    left_out: int = 0
    seen_in_training: bool = False  # all were, so none is left out


@dataclass(frozen=True)
class Selection:
    """The limit comes first, so that models with different training images still share their sample."""

    whole: ImageSet
    columns: Columns
    limit: int | None
    seed: int

    @cached_property
    def sampled(self) -> ImageSet:
        return self.whole.limited(self.limit, self.seed, self.columns.groups)

    @cached_property
    def _signed(self) -> Reader:
        return read_signatures(self.sampled, "Looking for training images")

    def held_out(self, training_hashes: np.ndarray | None) -> HeldOut:
        labels = self.whole.source.labels_of(self.whole.rows) if self.columns.groups else self.whole.labels
        groups = {name: group_values(name, self.whole.column(name)) for name in self.columns.groups}
        strata = strata_of(labels or (), groups)
        if training_hashes is None:
            return HeldOut(self.sampled, strata)
        seen = was_seen(self._signed.signatures, training_hashes)
        if seen.all():
            return HeldOut(self.sampled, strata, seen_in_training=True)
        rows = self.sampled.rows[~np.isin(self.sampled.rows, np.array(self._signed.rows)[seen])]
        # A Dataset tells its labels only as it is read.
        return HeldOut(replace(self.sampled, rows=rows), strata | strata_of(self._signed.labels, {}), int(seen.sum()))
