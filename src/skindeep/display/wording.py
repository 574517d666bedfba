"""How figures are written, the same on the page and in the terminal. A figure that was not measured is a dash."""

import unicodedata
from collections.abc import Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.messages import printable

MISSING = "–"
NO_EVIDENCE = "“trained on” marks images or changes that the model met in training. A good figure there is no evidence."
SENSITIVITY = "A drop shows sensitivity, not guilt: a filter also removes real evidence."


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{fraction:.1%}"


def number(value: float | None, signed: bool = False, scale: float = 100, decimals: int = 1) -> str:
    return MISSING if value is None else f"{scale * value:{'+' if signed else ''}z.{decimals}f}"


def points(fraction: float | None, signed: bool = False) -> str:
    return number(fraction, signed)


def span(interval: Sequence[float | None] | None, signed: bool = False, scale: float = 100, decimals: int = 1) -> str:
    def end(value: float | None) -> str:
        # A verdict turns on the side of zero where an interval ends, so rounding must not hide it.
        shown = next((more for more in range(decimals, decimals + 6) if round(scale * (value or 0), more)), decimals)
        return number(value, signed, scale, shown)

    return "" if not interval or None in interval else " to ".join(map(end, interval))


def change(difference: Estimate) -> str:
    return f"{points(difference.value, signed=True)} points (95% interval {span(difference.interval, signed=True)})"


def listing(names: Sequence[str], most: int = 5, word: str = "and") -> str:
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else "".join(names)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. The first column is set to the left, and the others to the right."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        rest = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *rest]).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
