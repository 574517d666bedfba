"""A figure with its 95% interval."""

from collections.abc import Iterator
from typing import NamedTuple

from skindeep.core.folders import Json


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> list[float] | None:
        return None if self.low is None or self.high is None else [self.low, self.high]

    @property
    def sign(self) -> int:
        """The side of zero on which the whole interval lies, or 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)

    def negated(self) -> "Estimate":
        return Estimate(*(None if figure is None else 0 - figure for figure in (self.value, self.high, self.low)))

    def to_json(self) -> Json:
        return self._asdict()

    @classmethod
    def from_json(cls, stored: Json | None) -> "Estimate":
        return cls(stored["value"], stored["low"], stored["high"]) if stored else cls()


def estimates_in(tree: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Estimate]]:
    """Each figure of a stored result that has an interval, with its path."""
    if isinstance(tree, list):
        tree = {str(index): item for index, item in enumerate(tree)}
    if not isinstance(tree, dict):
        return
    if all(isinstance(tree.get(key, ""), int | float | None) for key in Estimate._fields):
        yield path, Estimate.from_json(tree)
    for key, item in tree.items():
        yield from estimates_in(item, (*path, key))
