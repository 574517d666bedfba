"""The report of `compare`."""

from pathlib import Path

from skindeep.core.folders import Json, read_result
from skindeep.display.wording import change, listing, percent
from skindeep.measure.conditions import SCORES
from skindeep.report.findings import Headline
from skindeep.report.page import write_page
from skindeep.report.side_by_side import Contrast, Pair, SideBySide, merged_warnings
from skindeep.results.audit import AuditRecord
from skindeep.results.ranking import Ranking


def write_compare_report(folder: Path) -> None:
    content = read_result(folder, "compare")
    table = _table(content)
    warnings = merged_warnings(content["warnings"], {audit["name"]: audit for audit in content["audits"]})
    context = {"finding": _finding(table, content), "warnings": warnings, "rules": content["rules"]}
    write_page(folder, "compare.html", version=content["version"], table=table, **context)


def compare_text(content: Json) -> str:
    table = _table(content)
    return f"{_finding(table, content).text}\n\n{table.text()}"


def _table(content: Json) -> SideBySide:
    audits = content["audits"]
    contrasts = [Contrast(number, 0, audit["differences"]) for number, audit in enumerate(audits) if number]
    return SideBySide([audit["name"] for audit in audits], [*map(AuditRecord.from_json, audits)], contrasts)


def _finding(table: SideBySide, content: Json) -> Headline:
    if len(table.names) > 2 and "ranking" in content:
        return _ranked(Ranking.model_validate(content["ranking"]))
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


def _ranked(ranking: Ranking) -> Headline:
    best, *others = ranking.audits
    shifts = f"the shift{'s' * (len(ranking.shifts) > 1)} {listing(ranking.shifts)}"
    score = f"{'mean ' * (len(ranking.shifts) > 1)}{SCORES.get(ranking.score, ranking.score)}"
    lead = f"{best.name} is the best on {shifts if ranking.shifts else 'clean images'}: {percent(best.score)} {score}."
    close = [place.name for place in others if not place.clearly_behind]
    rest = f"{listing(close)} {'are' if len(close) > 1 else 'is'} not" if close else "The others are"
    details = [f"{one.name}: {percent(one.score)}, {change(one.behind.negated())} against it." for one in others]
    details += [] if ranking.shifts else ["The audits share no new shift, so this says little of other sites."]
    return Headline(f"{lead} {rest} clearly behind it.", details)


def _where(pairs: list[Pair]) -> str:
    shifts, clean, probes = ([p.name for p in pairs if p.last.metric.origin == g] for g in ("shift", "clean", "probe"))
    places = [f"on the shift{'s' if len(shifts) > 1 else ''} {listing(shifts)}"] if shifts else []
    places += ["on clean images"] if clean else []
    return listing(places + ([f"under {listing(probes)}"] if probes else []))
