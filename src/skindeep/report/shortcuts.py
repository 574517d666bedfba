"""What an audit says of cues: which the model takes, which the data offers, and which were not tested."""

from collections.abc import Iterator, Sequence

from skindeep.core.folders import Json
from skindeep.cues import CUES, cue_named
from skindeep.cues.finding import Finding, Status
from skindeep.cues.wording import evidence, needs, why_untested
from skindeep.display.blocks import Card, Cell, Paragraph, Picture, Section, Table, figure_cell
from skindeep.display.wording import counted, listing, percent
from skindeep.report.first_screen import Highlight
from skindeep.results.audit import AuditRecord
from skindeep.scanning.results import CueFinding, CueScan

_JUDGE = "Reliance is not always a fault: ripe fruit is told by color. Whether it is one here is for you to judge."
_SWAPS = 3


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


def _offered(audit: AuditRecord) -> dict[str, CueFinding]:
    return {name: entry for name, entry in _scanned(_scan_of(audit.tree)).items() if entry.status is Status.FLAGGED}


def _offer(entry: CueFinding, audit: AuditRecord) -> str:
    accuracy, chance = entry.balanced_accuracy.value, percent(audit.tree["scan"]["chance"])
    told = f"gives {percent(accuracy)} balanced accuracy, where chance is {chance}"
    text = f"In the data, {entry.title} alone {'sets a class apart' if accuracy is None else told}."
    return " ".join(filter(None, [text, entry.cause, "That may be the object itself." * entry.carries_object]))


def _taken(audit: AuditRecord) -> list[Finding]:
    """The worst first. A cue that may be the object counts less, since a colored frame shows as color too."""

    def gravity(finding: Finding) -> tuple[bool, float]:
        size = max(each.overall.size - each.margin for each in finding.with_parts)
        return _is_general(finding), size * (0.75 if cue_named(finding.cue).carries_object else 1)

    return sorted((finding for finding in audit.findings if finding.status is Status.FLAGGED), key=gravity)[::-1]


def _is_general(finding: Finding) -> bool:
    return any(each.overall.status is Status.FLAGGED for each in finding.with_parts)


def cue_highlights(audit: AuditRecord) -> list[Highlight]:
    said = set[tuple[str, str]]()

    def highlight(finding: Finding) -> Highlight:
        phrase = (cue := cue_named(finding.cue)).phrase(finding)
        described = {label: own.get("description") for label, own in finding.details["per_class"].items()}
        words = [f"“{text}” for {label}" for label, text in described.items() if text and (label, text) not in said]
        said.update(described.items())
        told = [
            cue.meaning,
            *evidence(finding),
            *[f"By the model's description, that is {listing(words, 8)}."] * bool(words),
        ]
        headline = f"The model leans on {phrase}{' for some classes' * (not _is_general(finding))}."
        return Highlight(headline, " ".join(told).strip(), _swaps(finding, audit), f"reliance on {phrase}")

    return [*map(highlight, _taken(audit))]


def _swaps(finding: Finding, audit: AuditRecord) -> list[Card]:
    shown = next(each for each in finding.with_parts if each.own_status is Status.FLAGGED)
    entries = (entry for key, entry in audit.samples.items() if key.endswith(f"/{shown.cue}/other"))
    parts = {"original": "an image", "donor": "one of another class", "altered": "the swap"}
    caption = f" + another's {shown.cue}"
    return [
        Card([Picture(one[key], text) for key, text in parts.items()], one["label"] + caption, one["prediction"])
        for entry in entries
        for one in entry["flipped"][:_SWAPS]
    ]


def _offered_alone(audit: AuditRecord) -> dict[str, CueFinding]:
    """What the data offers that cannot be the object, and that the model was not seen to take."""
    taken = {name for finding in _taken(audit) for name in _scan_names(finding)}
    return {name: entry for name, entry in _offered(audit).items() if name not in taken and not entry.carries_object}


def data_highlights(audit: AuditRecord) -> Iterator[Highlight]:
    for name, entry in _offered_alone(audit).items():
        swaps = _titles([finding for finding in audit.findings if name in _scan_names(finding)], Status.CLEAR)
        outcome = (
            f"Swapping {listing(swaps)} does not show that the model takes it" if swaps else "No swap settles that"
        )
        yield Highlight(
            f"The data offers a shortcut: {entry.title} tells classes apart.",
            f"{_offer(entry, audit)} {outcome}; only a shift can clear the model.",
            topic=f"a shortcut in the data ({entry.title})",
        )


def no_flag(findings: Sequence[Finding]) -> str:
    """The lead of an audit that found nothing. Empty if it tested no cue."""
    if undecided := _titles(findings, Status.UNDECIDED):
        return f"The model may lean on {listing(undecided)}: these images do not settle it."
    if clear := listing(_titles(findings, Status.CLEAR), len(CUES), "or"):
        return f"The audit finds no reliance on {clear}."
    return "These images cannot show what the model leans on." * bool(findings)


def remarks(audit: AuditRecord) -> Iterator[str]:
    told = _offered_alone(audit)
    yield from (_offer(entry, audit) for name, entry in _offered(audit).items() if name not in told)
    for finding in audit.findings:
        yield from [needs(finding)] * (finding.status is Status.UNDECIDED)
        yield from cue_named(finding.cue).remarks(finding)
    if open_ := [entry.title for entry in _scanned(_scan_of(audit.tree)).values() if entry.status.flagged is None]:
        yield f"The scan does not settle whether {listing(open_, len(CUES), 'or')} gives the label away in the data."
    if any(cue_named(finding.cue).carries_object for finding in _taken(audit)):
        yield _JUDGE


def untested(audit: AuditRecord) -> str:
    """One line on all that keeps this audit from being an all-clear."""
    findings, by_reason = audit.findings, dict[str, list[str]]()
    known = {finding.cue for finding in findings}
    absent = [cue.title for cue in CUES.values() if cue.is_audited and not cue.part_of and cue.name not in known]
    by_reason["this audit lacks those tests" if findings else "the probe reliance was left out"] = (
        absent if findings else ["shortcuts"]
    )
    for finding in (finding for finding in findings if finding.status is Status.UNTESTED):
        cue = cue_named(finding.cue)
        is_possible = cue.can_be_tested(audit.data.masks, audit.teacher.finds_objects)
        by_reason.setdefault(why_untested(finding) if is_possible else audit.teacher.lacking or "", []).append(
            cue.title
        )
    if findings and audit.slices is None:
        by_reason.setdefault(audit.teacher.lacking or "", []).append("slices")
    elif classes := list(dict.fromkeys(entry["label"] for entry in audit.unsearched_classes or ())):
        by_reason["they have too few images, or other classes more errors"] = [f"slices of {listing(classes, 3)}"]
    gaps = [f"{listing(titles, len(CUES))}, since {reason}" for reason, titles in by_reason.items() if titles]
    gaps += ["any other camera or site, which needs --shift"] * (not audit.shifts)
    sentences = [f"Not tested: {'; '.join(gaps) or 'cues that all classes share, beyond what the shifts show'}."]
    if undecided := _titles(findings, Status.UNDECIDED):
        sentences.append(f"Undecided, for want of images: {listing(undecided, len(CUES))}.")
    if trained := _titles([finding for finding in findings if finding.trained_on], Status.CLEAR):
        sentences.append(f"Training changed {listing(trained, len(CUES))}, so a low effect is no independent evidence.")
    return " ".join(sentences)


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
