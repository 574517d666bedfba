"""Which images of a set an audit reads."""

from dataclasses import dataclass
from functools import cached_property

from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.measure.groups import group_values
from skindeep.measure.observations import Stratum, strata_of


@dataclass(frozen=True)
class Selection:
    """The limit comes before all else, so that models with different training images still share their sample."""

    whole: ImageSet
    columns: Columns
    limit: int | None
    seed: int

    @cached_property
    def sampled(self) -> ImageSet:
        return self.whole.limited(self.limit, self.seed, self.columns.groups)

    def strata(self) -> set[Stratum]:
        """The classes and the groups' cells that the figures must cover."""
        labels = self.whole.source.labels_of(self.whole.rows) if self.columns.groups else self.whole.labels
        return strata_of(
            labels or (), {name: group_values(name, self.whole.column(name)) for name in self.columns.groups}
        )
