"""The parts of a report's page. Each has a macro of its name in `report/templates/blocks.html`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.display.figures import COLORS
from skindeep.display.units import PERCENT, Unit
from skindeep.display.wording import MISSING


@dataclass(frozen=True)
class Paragraph:
    text: str
    is_note: bool = False


@dataclass(frozen=True)
class Heading:
    text: str
    note: str = ""


@dataclass(frozen=True)
class Bar:
    """A cell that draws a share. Narrow screens leave it out."""

    estimate: Estimate
    color: str = COLORS[0]
    hatched: bool = False
    threshold: float | None = None


@dataclass(frozen=True)
class Cell:
    text: str = ""
    small: str = ""
    tone: Literal["", "strong", "good", "bad", "faint"] = ""
    trained_on: bool | None = False
    shade: float = 0.0


def figure_cell(estimate: Estimate | None, unit: Unit = PERCENT, is_strong: bool = False) -> Cell:
    if estimate is None:
        return Cell(MISSING)
    return Cell(unit.text(estimate.value), unit.interval(estimate), "strong" if is_strong else "")


@dataclass(frozen=True)
class Table:
    """Each row starts with its title. A column of bars has None for a heading."""

    name: str
    headings: Sequence[str | None]
    rows: Sequence[Sequence[Cell | Bar]]
    shown: int = 20  # further rows are folded away


@dataclass(frozen=True)
class Chart:
    png: bytes
    description: str
    caption: str
    width: int = 720
    legend: Sequence[tuple[str, Cell]] = ()  # a color and its name; the page draws it, as a browser has every font


class Picture(NamedTuple):
    file: str  # within the audit's folder
    description: str


@dataclass(frozen=True)
class Card:
    pictures: Sequence[Picture]
    caption: str
    wrong_answer: str = ""
    small: str = ""


@dataclass(frozen=True)
class Cards:
    """Each card's pictures stand side by side."""

    cards: Sequence[Card]
    is_row: bool = False  # the cards share the width by their numbers of pictures


@dataclass(frozen=True)
class Samples:
    """Each card's pictures stand one above the other, with a mask at the side."""

    cards: Sequence[Card]
    mask: Card | None = None


@dataclass(frozen=True)
class Rows:
    """Each card is a row of pictures with its caption at the left, so that the rows can be compared."""

    cards: Sequence[Card]


Block = Paragraph | Heading | Table | Chart | Cards | Samples | Rows


@dataclass(frozen=True)
class Section:
    """Sections of one title are joined, and a block that they share stands once."""

    title: str
    blocks: Sequence[Block]
    trained_on: bool | None = False
