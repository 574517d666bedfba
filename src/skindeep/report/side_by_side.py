"""Several audits in one table, with paired differences: what the reports of `compare` and `harden` share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from skindeep.display import wording
from skindeep.display.figures import data_uri
from skindeep.display.wording import MISSING, change, direction, listing, points, span_of, text_table
from skindeep.report.charts import color_of, sweep_chart
from skindeep.report.measures import Audit, Measure, label_notes, mark_notes, measures, probes_of

Difference = Mapping[str, Any]
_GROUPS = ("clean", "shift", "probe", "gap", "reliance")


class Contrast(NamedTuple):
    """The audit in one column minus that in another."""

    last: int
    first: int
    differences: Mapping[str, Any]


@dataclass(frozen=True)
class Pair:
    first: Measure
    last: Measure
    difference: Difference

    @property
    def trained_on(self) -> bool:
        return bool(self.first.trained_on or self.last.trained_on)

    @property
    def verdict(self) -> int:
        """1 for a clear gain in accuracy, -1 for a clear loss, and 0 for all that is no evidence of either."""
        return direction(self.difference) if self.last.is_accuracy and not self.trained_on else 0

    @property
    def text(self) -> str:
        return f"from {self.first.text} to {self.last.text}, {change(self.difference)}"


class Row(NamedTuple):
    about: Measure
    cells: list[Measure | None]
    pairs: list[Pair | None]


class SideBySide:
    def __init__(self, names: Sequence[str], audits: Sequence[Audit], contrasts: Sequence[Contrast]) -> None:
        self.names, self.audits = names, audits
        self.headings = [f"{names[contrast.last]} − {names[contrast.first]}" for contrast in contrasts]
        columns = [{measure.key: measure for measure in measures(audit)} for audit in audits]
        abouts = {key: measure for column in columns for key, measure in column.items()}
        self.rows = []
        for key in sorted(abouts, key=lambda key: _GROUPS.index(key[0])):
            cells = [column.get(key) for column in columns]
            self.rows.append(Row(abouts[key], cells, [_pair(cells, contrast) for contrast in contrasts]))

    def pairs(self, contrast: int, group: str) -> list[Pair]:
        return [pair for row in self.rows if row.about.group == group and (pair := row.pairs[contrast])]

    def describe(self, contrast: int) -> Iterator[str]:
        """The differences in accuracy, as sentences."""
        for pair in self.pairs(contrast, "shift"):
            yield f"On the shift {pair.last.name}: {pair.text}."
        for pair in self.pairs(contrast, "clean"):
            yield f"On clean images: {pair.text}."
        probes = [pair for pair in self.pairs(contrast, "probe") if pair.last.is_accuracy]
        for pair in probes:
            if not pair.trained_on:
                yield f"Under {pair.last.name}: {pair.text}."
        if trained := [pair.last.name for pair in probes if pair.trained_on]:
            yield f"The figures under {listing(trained)} are no evidence: a model was trained on similar changes."

    @property
    def notes(self) -> list[str]:
        by_audit = {name: label_notes(audit) for name, audit in zip(self.names, self.audits, strict=True)}
        return mark_notes([cell for row in self.rows for cell in row.cells if cell]) + attributed(by_audit)

    def text(self) -> str:
        table = [["", *self.names, *self.headings]]
        for row in self.rows:
            cells = [MISSING if cell is None else cell.text + _SIGNS[cell.trained_on] for cell in row.cells]
            changes = [
                f"{points(pair.difference['value'], signed=True)} ({span_of(pair.difference)})" if pair else MISSING
                for pair in row.pairs
            ]
            table.append([row.about.title, *cells, *changes])
        marks = {cell.trained_on for row in self.rows for cell in row.cells if cell}
        key = [f"{_SIGNS[mark].strip()} {meaning}" for mark, meaning in _KEY.items() if mark in marks]
        return "\n".join([text_table(table), "Differences are in points, with paired 95% intervals.", *key])

    def context(self, examples: Mapping[str, bytes] | None = None) -> dict[str, Any]:
        """What side_by_side.html needs. `examples` holds a PNG for "clean", or for a shift's name."""
        sweeps = {
            number: sweep for number, audit in enumerate(self.audits) for sweep in probes_of(audit, "sweep").values()
        }
        return {
            "words": wording,
            "table": self,
            "color_of": color_of,
            "sweeps": sweeps,
            "sweep_chart": sweep_chart(sweeps) if sweeps else None,
            "examples": {name: data_uri(png) for name, png in (examples or {}).items()},
        }


_SIGNS = {True: " *", None: " ?", False: "  "}
_KEY = {True: "trained on: it resembles the model's training, so it is no evidence.", None: "training history unknown."}


def attributed(by_audit: Mapping[str, Sequence[str]]) -> list[str]:
    """Each message once, with the names of its audits unless it holds for them all."""
    owners: dict[str, dict[str, None]] = {}
    for name, messages in by_audit.items():
        for message in messages:
            owners.setdefault(message, {})[name] = None
    return [text if len(names) == len(by_audit) else f"{', '.join(names)}: {text}" for text, names in owners.items()]


def merged_warnings(warnings: Sequence[str], audits: Mapping[str, Audit]) -> list[str]:
    """The audits' warnings without repeats, then those among `warnings` that are the comparison's own."""
    by_audit = {name: audit["warnings"] for name, audit in audits.items()}
    known = {form for name, texts in by_audit.items() for text in texts for form in (text, f"{name}: {text}")}
    return attributed(by_audit) + [warning for warning in warnings if warning not in known]


def _pair(cells: Sequence[Measure | None], contrast: Contrast) -> Pair | None:
    first, last = cells[contrast.first], cells[contrast.last]
    if first is None or last is None:
        return None
    node: Any = contrast.differences
    for key in last.path:
        node = (node or {}).get(key)
    return Pair(first, last, node) if node and node["value"] is not None else None
