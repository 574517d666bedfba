"""Several audits in one table, with paired differences: what the reports of `compare` and `harden` share."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.display.blocks import Section
from skindeep.display.wording import MISSING, change, listing, text_table
from skindeep.measure.conditions import SCORES
from skindeep.measure.metrics import look_up
from skindeep.measure.probes import PROBES
from skindeep.report.page import joined
from skindeep.report.readings import (
    Reading,
    Readings,
    history_notes,
    leading_score,
    look_alike_sentences,
    reading_notes,
)
from skindeep.results.audit import AuditRecord

_ORIGINS = ("clean", "shift", "probe", "other")


class Contrast(NamedTuple):
    """The audit in one column minus that in another."""

    last: int
    first: int
    differences: Json


@dataclass(frozen=True)
class Pair:
    first: Reading
    last: Reading
    difference: Estimate

    @property
    def name(self) -> str:
        return self.last.metric.title

    @property
    def trained_on(self) -> bool:
        return bool(self.first.metric.trained_on or self.last.metric.trained_on)

    @property
    def verdict(self) -> int:
        """1 for a clear gain, -1 for a clear loss, and 0 for all that is no evidence of either."""
        return 0 if self.trained_on else self.difference.sign * self.last.metric.direction

    @property
    def number(self) -> str:
        return self.last.metric.unit.number(self.difference.value, signed=True)

    @property
    def span(self) -> str:
        return self.last.metric.unit.interval(self.difference, signed=True)

    @property
    def text(self) -> str:
        return f"from {self.first.text} to {self.last.text}, {change(self.difference)}"


class Row(NamedTuple):
    title: str
    about: Reading
    cells: list[Reading | None]
    pairs: list[Pair | None]


class SideBySide:
    def __init__(self, names: Sequence[str], audits: Sequence[AuditRecord], contrasts: Sequence[Contrast]) -> None:
        self.names, self.audits, self._contrasts = names, audits, contrasts
        self.headings = [f"{names[contrast.last]} − {names[contrast.first]}" for contrast in contrasts]
        self.score, readings = leading_score(audits), [Readings.of(audit) for audit in audits]
        self._by_score = {
            name: self._rows([one.named(name) for one in readings], SCORES.get(name)) for name in ("accuracy", *SCORES)
        }
        self.rows = self._by_score["accuracy"] + self._rows([one.others for one in readings])
        self.score_rows = [row for name in SCORES for row in self._by_score[name]]
        self.leading_rows = self._by_score[self.score]

    def _rows(self, readings: Sequence[Sequence[Reading]], score: str | None = None) -> list[Row]:
        columns = [{reading.metric.identity: reading for reading in column} for column in readings]
        abouts: dict[Hashable, Reading] = {key: reading for column in columns for key, reading in column.items()}
        rows = []
        for key, about in sorted(abouts.items(), key=lambda item: _ORIGINS.index(item[1].metric.origin)):
            cells, title = [column.get(key) for column in columns], f"{score}, {about.title}" if score else about.title
            rows.append(Row(title, about, cells, [_pair(cells, contrast) for contrast in self._contrasts]))
        return rows

    def pairs(self, contrast: int, origin: str) -> list[Pair]:
        """Of the leading score."""
        return [
            pair for row in self.leading_rows if row.about.metric.origin == origin and (pair := row.pairs[contrast])
        ]

    def describe(self, contrast: int) -> Iterator[str]:
        if self.score in SCORES:
            yield f"The classes are uneven, so these figures are {SCORES[self.score]}."
        for pair in self.pairs(contrast, "shift"):
            yield f"On the shift {pair.name}: {pair.text}."
        for pair in self.pairs(contrast, "clean"):
            yield f"On clean images: {pair.text}."
        probes = self.pairs(contrast, "probe")
        yield from (f"Under {pair.name}: {pair.text}." for pair in probes if not pair.trained_on)
        if trained := [pair.name for pair in probes if pair.trained_on]:
            yield f"The figures under {listing(trained)} are no evidence: a model was trained on similar changes."

    def _history_notes(self) -> list[str]:
        marks = [
            [cell.metric.trained_on for cell in column if cell]
            for column in zip(*(r.cells for r in self.rows), strict=True)
        ]
        return history_notes([mark for own in marks for mark in own])

    @property
    def notes(self) -> list[str]:
        by_audit = {
            name: [*reading_notes(audit), *look_alike_sentences(audit)]
            for name, audit in zip(self.names, self.audits, strict=True)
        }
        return self._history_notes() + attributed(by_audit)

    def text(self) -> str:
        table = [["", *self.names, *self.headings]]
        for row in self.rows + [row for row in self.score_rows if row.about.metric.origin != "probe"]:
            cells = [f"{c.text} {'*' if c.metric.trained_on else ' '}" if c else MISSING for c in row.cells]
            table.append([row.title, *cells, *(f"{p.number} ({p.span})" if p else MISSING for p in row.pairs)])
        key = [note.replace("“trained on”", "*") for note in self._history_notes()]
        return "\n".join([text_table(table), "Differences of shares are in points, with paired 95% intervals.", *key])

    def sections(self) -> list[Section]:
        found: list[Section] = []
        for name, kind in PROBES.items():
            stored = ((n, entry) for n, audit in enumerate(self.audits) for entry in audit.probes.values())
            entries = {number: entry for number, entry in stored if entry["kind"] == name}
            found += kind.side_by_side(entries, self.names) if entries else ()
        return joined(found)


def attributed(by_audit: Mapping[str, Sequence[str]]) -> list[str]:
    """Each message once, with the names of its audits unless it holds for them all."""
    owners: dict[str, dict[str, None]] = {}
    for name, messages in by_audit.items():
        for message in messages:
            owners.setdefault(message, {})[name] = None
    return [text if len(names) == len(by_audit) else f"{', '.join(names)}: {text}" for text, names in owners.items()]


def merged_warnings(warnings: Sequence[str], audits: Mapping[str, Json]) -> list[str]:
    """The audits' warnings without repeats, then those among `warnings` that are the comparison's own."""
    by_audit = {name: audit["warnings"] for name, audit in audits.items()}
    known = {form for name, texts in by_audit.items() for text in texts for form in (text, f"{name}: {text}")}
    return attributed(by_audit) + [warning for warning in warnings if warning not in known]


def _pair(cells: Sequence[Reading | None], contrast: Contrast) -> Pair | None:
    first, last = cells[contrast.first], cells[contrast.last]
    if first is None or last is None:
        return None
    difference = Estimate.from_json(look_up(contrast.differences, last.metric.path))
    return None if difference.value is None else Pair(first, last, difference)
