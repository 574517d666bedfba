"""The report of `compare`."""

from collections.abc import Mapping
from pathlib import Path

from skindeep.core.folders import Json, read_result
from skindeep.display.wording import listing
from skindeep.report.findings import Headline
from skindeep.report.page import write_page
from skindeep.report.side_by_side import Contrast, Pair, SideBySide, merged_warnings
from skindeep.results.audit import AuditRecord


def write_compare_report(folder: Path, examples: Mapping[str, bytes] | None = None) -> None:
    content = read_result(folder, "compare")
    table = _table(content)
    warnings = merged_warnings(content["warnings"], {audit["name"]: audit for audit in content["audits"]})
    context = {"finding": _finding(table), "warnings": warnings, "rules": content["rules"]}
    write_page(folder, "compare.html", version=content["version"], table=table, examples=examples or {}, **context)


def compare_text(content: Json) -> str:
    table = _table(content)
    return f"{_finding(table).text}\n\n{table.text()}"


def _table(content: Json) -> SideBySide:
    audits = content["audits"]
    contrasts = [Contrast(number, 0, audit["differences"]) for number, audit in enumerate(audits) if number]
    return SideBySide([audit["name"] for audit in audits], [*map(AuditRecord.from_json, audits)], contrasts)


def _finding(table: SideBySide) -> Headline:
    first, last = table.names[0], table.names[-1]
    judged = [pair for origin in ("shift", "clean", "probe") for pair in table.pairs(-1, origin)]
    gains, losses = ([pair for pair in judged if pair.verdict == sign] for sign in (1, -1))
    if gains:
        lead = f"{last} is more accurate than {first} {_where(gains)}"
        lead += f", but less accurate {_where(losses)}." if losses else "."
    elif losses:
        lead = f"{last} is less accurate than {first} {_where(losses)}."
    else:
        lead = f"There is no clear evidence that {last} is more or less accurate than {first}."
    return Headline(lead, list(table.describe(-1)))


def _where(pairs: list[Pair]) -> str:
    shifts, clean, probes = ([p.name for p in pairs if p.last.metric.origin == g] for g in ("shift", "clean", "probe"))
    places = [f"on the shift{'s' if len(shifts) > 1 else ''} {listing(shifts)}"] if shifts else []
    places += ["on clean images"] if clean else []
    return listing(places + ([f"under {listing(probes)}"] if probes else []))
