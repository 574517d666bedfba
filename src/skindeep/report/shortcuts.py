"""The audit's first lines: which cues the model takes, and which the data offers, the gravest first."""

from collections.abc import Iterator, Sequence

from skindeep.core.folders import Json
from skindeep.cues import cue_named
from skindeep.cues.finding import Finding, Status
from skindeep.cues.wording import evidence, needs, why_untested
from skindeep.display.blocks import Cell, Paragraph, Section, Table, figure_cell
from skindeep.display.wording import counted, listing, percent
from skindeep.scanning.results import CueFinding, CueScan

_JUDGE = "Reliance is not always a fault: ripe fruit is told by color. Whether it is one here is for you to judge."


def _scanned(scan: CueScan | None) -> dict[str, CueFinding]:
    """Those first that cannot be the object."""
    entries = {} if scan is None else scan.cues | {f"column {name}": entry for name, entry in scan.groups.items()}
    return dict(sorted(entries.items(), key=lambda item: item[1].carries_object))


def _scan_of(audit: Json) -> CueScan | None:
    return CueScan.from_json(audit["scan"]) if audit.get("scan") else None


def _scan_names(finding: Finding) -> tuple[str, ...]:
    return finding.cue, *cue_named(finding.cue).scanned_as


def _titles(findings: Sequence[Finding], status: Status) -> list[str]:
    return [cue_named(finding.cue).title for finding in findings if finding.status is status]


def shortcut_sentences(findings: Sequence[Finding], audit: Json) -> Iterator[str]:
    """The first is the lead."""
    if not findings:
        return
    scan = _scan_of(audit)
    offered = {name: entry for name, entry in _scanned(scan).items() if entry.status is Status.FLAGGED}
    planted = [name for name, entry in offered.items() if not entry.carries_object]

    def gravity(finding: Finding) -> tuple[bool, float]:
        size = max(each.overall.size for each in (finding, *finding.parts))
        return any(name in planted for name in _scan_names(finding)), size

    def offer(entry: CueFinding) -> str:
        assert scan is not None
        accuracy = entry.balanced_accuracy.value
        told = f"gives {percent(accuracy)} balanced accuracy, where chance is {percent(scan.chance)}"
        text = f"In the data, {entry.title} alone {'sets a class apart' if accuracy is None else told}."
        return " ".join(filter(None, [text, entry.cause, "That may be the object itself." * entry.carries_object]))

    taken = sorted((finding for finding in findings if finding.status is Status.FLAGGED), key=gravity, reverse=True)
    yield _lead(taken, findings, [offered[name].title for name in planted])
    for finding in taken:
        yield " ".join([*evidence(finding), *(offer(offered.pop(n)) for n in _scan_names(finding) if n in offered)])
    for name, entry in offered.items():
        swaps = _titles([finding for finding in findings if name in _scan_names(finding)], Status.CLEAR)
        outcome = (
            f"Swapping {listing(swaps)} does not show that the model takes it" if swaps else "No swap settles that"
        )
        yield f"{offer(entry)} {outcome}; only a shift can clear the model."
    for finding in findings:
        yield from [needs(finding)] * (finding.status is Status.UNDECIDED)
        yield from cue_named(finding.cue).remarks(finding)
    if trained := _titles([finding for finding in findings if finding.trained_on], Status.CLEAR):
        yield f"The model was trained on changes of {listing(trained)}, so a low effect is no independent evidence."
    yield f"Not tested: {'; '.join(_untested(findings, scan, audit))}."
    if any(cue_named(finding.cue).carries_object for finding in taken):
        yield _JUDGE


def _lead(taken: Sequence[Finding], findings: Sequence[Finding], planted: Sequence[str]) -> str:
    def phrases(is_overall: bool) -> str:
        return listing(
            [
                cue_named(finding.cue).phrase(finding)
                for finding in taken
                if is_overall == any(each.overall.status is Status.FLAGGED for each in (finding, *finding.parts))
            ]
        )

    overall, by_class = phrases(True), phrases(False)
    parts = [f"on {overall}"] * bool(overall) + [f"on {by_class} for some classes"] * bool(by_class)
    sentences = [f"The model leans {', and '.join(parts)}."] * bool(parts)
    if planted:
        verb = "tells" if len(planted) == 1 else "tell"
        sentences.append(f"The data offers a shortcut: {listing(planted)} {verb} classes apart.")
    if not taken and (undecided := _titles(findings, Status.UNDECIDED)):
        sentences.append(f"The model may lean on {listing(undecided)}: these images do not settle it.")
    if clear := listing(_titles(findings, Status.CLEAR), 9, "or"):
        return " ".join(sentences) or f"The audit finds no reliance on {clear}. Other cues were not tested."
    return " ".join(sentences) or "These images cannot show what the model leans on."


def _untested(findings: Sequence[Finding], scan: CueScan | None, audit: Json) -> Iterator[str]:
    for finding in findings:
        if finding.status is Status.UNTESTED:
            yield f"{cue_named(finding.cue).title}, since {why_untested(finding, audit['data'].get('masks', False))}"
    if open_ := [entry.title for entry in _scanned(scan).values() if entry.status.flagged is None]:
        yield f"whether {listing(open_, word='or')} gives the label away in the data"
    yield "brightness, framing, and marks that change their place"
    if not audit["shifts"]:
        yield "any other camera or site, which needs --shift"


def scan_sections(audit: Json) -> Iterator[Section]:
    if not (scan := _scan_of(audit)):
        return
    entries = _scanned(scan).values()
    rows = [
        [
            Cell(entry.title, entry.cause or ""),
            figure_cell(entry.balanced_accuracy, is_strong=entry.status is Status.FLAGGED),
            Cell(entry.status, tone="bad" if entry.status is Status.FLAGGED else ""),
        ]
        for entry in entries
    ]
    method = (
        "How well a small learner tells the label from each of these alone, on a sample of "
        f"{counted(scan.sampled, 'image')}. Chance is {percent(scan.chance)}."
    )
    notes = [*scan.notes, *(note for entry in entries for note in entry.notes)]
    note = " ".join([*notes, "For pictures and advice, run skindeep scan on the training data."])
    table = Table("scan", ["Cue", "Balanced accuracy", "Status"], rows)
    yield Section("What the data offers", [Paragraph(method), table, Paragraph(note, is_note=True)])
