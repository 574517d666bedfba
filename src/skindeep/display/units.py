"""The unit of a figure: its range, and how it is written."""

from dataclasses import dataclass

from skindeep.core.estimate import Estimate
from skindeep.core.rules import SHARE, SIGNED_SHARE, UNBOUNDED, Range
from skindeep.display.wording import MISSING, number, span


@dataclass(frozen=True)
class Unit:
    span: Range = UNBOUNDED
    suffix: str = ""
    scale: float = 1
    decimals: int = 3

    def text(self, value: float | None) -> str:
        return MISSING if value is None else self.number(value) + self.suffix

    def number(self, value: float | None, signed: bool = False) -> str:
        return number(value, signed, self.scale, self.decimals)

    def interval(self, estimate: Estimate, signed: bool = False) -> str:
        return span(estimate.interval, signed, self.scale, self.decimals)


PERCENT = Unit(SHARE, "%", 100, 1)
POINTS = Unit(SIGNED_SHARE, " pt", 100, 1)
SPREAD = Unit(SHARE, " pt", 100, 1)
AREA = Unit(SHARE)
