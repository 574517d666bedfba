"""How figures are written, the same on the page and in the terminal. A figure that was not measured is a dash."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from skindeep.core.messages import printable

MISSING = "–"
TRAINED_ON = {True: "trained on", False: "not trained on", None: "history unknown"}
NO_EVIDENCE = "A probe marked “trained on” resembles the model's training, so a good figure there is no evidence."
UNKNOWN_HISTORY = "“History unknown” means that nothing records whether the model was trained on that change."
SENSITIVITY = "A drop shows sensitivity, not guilt: a filter also removes real evidence."


def percent(fraction: float | None) -> str:
    return MISSING if fraction is None else f"{fraction:.1%}"


def points(fraction: float | None, signed: bool = False) -> str:
    return MISSING if fraction is None else f"{100 * fraction:{'+' if signed else ''}z.1f}"


def span(interval: Sequence[float | None] | None, signed: bool = False) -> str:
    return "" if not interval or None in interval else " to ".join(_end(end, signed) for end in interval)


def _end(fraction: float | None, signed: bool) -> str:
    """A verdict turns on the side of zero where an interval ends, so rounding must not hide it."""
    if fraction and not round(100 * fraction, 1):
        for decimals in range(2, 7):
            if round(100 * fraction, decimals):
                return f"{100 * fraction:{'+' if signed else ''}.{decimals}f}"
    return points(fraction, signed)


def span_of(difference: Mapping[str, Any], signed: bool = True) -> str:
    return span((difference["low"], difference["high"]), signed)


def change(difference: Mapping[str, Any]) -> str:
    return f"{points(difference['value'], signed=True)} points (95% interval {span_of(difference)})"


def direction(difference: Mapping[str, Any] | None) -> int:
    """The sign of a difference, or 0 if its interval includes zero."""
    if not difference or difference["low"] is None:
        return 0
    return 1 if difference["low"] > 0 else -1 if difference["high"] < 0 else 0


def listing(names: Sequence[str], most: int = 5) -> str:
    names = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else names
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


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
