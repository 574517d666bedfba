"""A figure with its 95% interval."""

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
