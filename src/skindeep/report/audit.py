"""The report of `audit`."""

from pathlib import Path

from skindeep.cues.wording import status_text
from skindeep.display.wording import one_line, points, text_table
from skindeep.measure.conditions import SCORES
from skindeep.report import score_sections
from skindeep.report.cue_sections import cue_sections
from skindeep.report.findings import first_screen
from skindeep.report.page import joined, write_page
from skindeep.report.readings import Readings, history_notes, reading_notes
from skindeep.results.audit import AuditRecord


def write_audit_report(audit: AuditRecord, folder: Path) -> None:
    """`folder` holds its pictures."""
    readings = Readings.of(audit)
    sections = [
        score_sections.accuracy_section(readings, _notes(audit, readings)),
        *score_sections.group_sections(audit),
        *score_sections.slice_sections(audit),
        *cue_sections(audit),
        *(section for spec, probe in audit.used_probes.items() for section in probe.sections(spec, audit.tree)),
        score_sections.class_section(audit),
        *score_sections.confusion_sections(audit),
        *score_sections.calibration_sections(audit),
    ]
    write_page(
        folder,
        "audit.html",
        audit=audit,
        title=short_name(audit.model.name),
        source=short_name(audit.main.source),
        screen=first_screen(audit),
        sections=joined(sections),
        skipped=[(name, file.path, file.reason) for name, scores in audit.sets.items() for file in scores.skipped],
    )


def audit_text(audit: AuditRecord) -> str:
    readings, screen = Readings.of(audit), first_screen(audit)
    drops = {row["accuracy"].metric.path: row["drop"] for row in readings.conditions if "drop" in row}
    statuses: dict[tuple[str, ...], str] = {
        (each.cue, "pull"): status_text(each) for finding in audit.findings for each in finding.with_parts
    }
    rows = [["", "result", "95% interval", "drop", "95% interval", ""]]
    for reading in (reading for reading in readings.main if reading.estimate.value is not None):
        drop = drops.get(reading.metric.path)
        rows.append([reading.title, reading.text, reading.span])
        rows[-1] += [points(drop.estimate.value), drop.span] if drop else ["", ""]
        marks = [statuses.get(reading.metric.path[-2:]), "trained on" * bool(reading.metric.trained_on)]
        rows[-1].append(", ".join(filter(None, marks)))
    scores = [
        [row["accuracy"].title, *(f"{row[name].text} ({row[name].span})".removesuffix(" ()") for name in SCORES)]
        for row in readings.conditions
        if SCORES.keys() <= row.keys()
    ]
    parts = [
        screen.text,
        text_table(rows),
        scores and text_table([["", *SCORES.values()], *scores]),
        "\n".join(map(one_line, [*screen.details, *_notes(audit, readings)])),
    ]
    return "\n\n".join(str(part) for part in parts if part)


def _notes(audit: AuditRecord, readings: Readings) -> list[str]:
    marks = [reading.metric.trained_on for reading in readings.main]
    marks += [entry["trained_on"] for entry in audit.probes.values()]
    return history_notes(marks) + reading_notes(audit)


def short_name(name: str) -> str:
    """A MODEL or DATA string without the folders that lead to it."""
    path, mark, options = name.partition("#")
    is_hub = path.startswith(("hf:", "timm:", "torchvision:"))
    return name if is_hub else (Path(path).name or path) + mark + options
