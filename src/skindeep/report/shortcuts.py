"""What an audit says of cues: which the model takes, which the data offers, and which were not tested."""

from collections.abc import Iterator, Sequence

from skindeep.core.folders import Json
from skindeep.cues import CUES
from skindeep.cues.finding import Finding, Status
from skindeep.cues.wording import cue_of, evidence, phrase, told, why_untested
from skindeep.display.blocks import Card, Picture
from skindeep.display.wording import listing
from skindeep.report.first_screen import Highlight
from skindeep.results.audit import AuditRecord
from skindeep.scanning.no_object import NO_OBJECT, keep_advice
from skindeep.scanning.results import CueRow

_JUDGE = "Reliance is not always a fault: ripe fruit is told by color. If it is real evidence here, give --keep CUE."
_SWAPS = 3


def _scan_names(finding: Finding) -> tuple[str, ...]:
    return finding.cue, *cue_of(finding).scanned_as


def _titles(findings: Sequence[Finding], status: Status) -> list[str]:
    return [cue_of(finding).title for finding in findings if finding.status is status and not finding.kept]


def _offers(audit: AuditRecord, alone: bool) -> Iterator[tuple[CueRow, str]]:
    """The scan's findings, each in words. One stands `alone` if it cannot be the object, and no swap shows it too."""
    if not (scan := audit.scan):
        return
    taken = {name for finding in _taken(audit) for name in _scan_names(finding)}
    for row in scan.rows(Status.FLAGGED):
        if alone != (row.cue.carries_object or (row.kind == "cues" and row.name in taken)):
            doubt = " That may be the object itself." * row.cue.carries_object
            yield row, f"In the data, {row.cue.telling(scan.chance)}{doubt}"


def _taken(audit: AuditRecord) -> list[Finding]:
    """The worst first. A cue that may be the object counts less, since a colored frame shows as color too."""

    def gravity(finding: Finding) -> tuple[bool, float]:
        size = max(each.size - each.threshold for each in finding.with_parts)
        return _is_general(finding), size * (0.75 if cue_of(finding).carries_object else 1)

    return sorted((finding for finding in audit.findings if finding.counted_status is Status.FLAGGED), key=gravity)[
        ::-1
    ]


def _is_general(finding: Finding) -> bool:
    return any(each.overall_status is Status.FLAGGED for each in finding.with_parts)


def cue_highlights(audit: AuditRecord) -> list[Highlight]:
    said = set[tuple[str, str | None]]()

    def highlight(finding: Finding) -> Highlight:
        described = {label: own.description for label, own in finding.per_class.items()}
        words = [f"“{text}” for {label}" for label, text in described.items() if text and (label, text) not in said]
        said.update(described.items())
        sentences = [
            cue_of(finding).meaning,
            *evidence(finding),
            *[f"By the model's description, that is {listing(words, 8)}."] * bool(words),
        ]
        headline = f"The model leans on {phrase(finding)}{' for some classes' * (not _is_general(finding))}."
        return Highlight(
            headline, " ".join(sentences).strip(), _swaps(finding, audit), f"reliance on {phrase(finding)}"
        )

    return [highlight(finding) for finding in _taken(audit) if not _may_be_the_class(finding, audit)]


def _may_be_the_class(finding: Finding, audit: AuditRecord) -> bool:
    return bool(audit.scan and audit.scan.no_object and cue_of(finding).presumes_object and not audit.data.masks)


def swaps_of(finding: Finding, audit: AuditRecord) -> Json:
    """Its entry among the audit's pictures, if any."""
    return next((entry for key, entry in audit.samples.items() if key.endswith(f"/{finding.cue}/other")), {})


def _swaps(finding: Finding, audit: AuditRecord) -> list[Card]:
    shown = next(each for each in finding.with_parts if each.own_status is Status.FLAGGED and not each.kept)
    parts = {"original": "an image", "donor": "one of another class", "altered": "the swap"}
    caption = f" + another's {shown.cue}"
    return [
        Card([Picture(one[key], text) for key, text in parts.items()], one["label"] + caption, one["prediction"])
        for one in swaps_of(shown, audit).get("flipped", ())[:_SWAPS]
    ]


def data_highlights(audit: AuditRecord) -> Iterator[Highlight]:
    """What is no fault of the model, or may be none."""
    for finding in (finding for finding in _taken(audit) if _may_be_the_class(finding, audit)):
        sentences = " ".join([*evidence(finding), NO_OBJECT, keep_advice(finding.cue)])
        headline = f"The model reads {phrase(finding)}, which here may be the class itself."
        yield Highlight(headline, sentences, _swaps(finding, audit), f"reliance on {phrase(finding)}")
    for (kind, name, entry), offer in _offers(audit, alone=True):
        swaps = _titles([one for one in audit.findings if kind == "cues" and name in _scan_names(one)], Status.CLEAR)
        outcome = (
            f"Swapping {listing(swaps)} does not show that the model takes it" if swaps else "No swap settles that"
        )
        yield Highlight(
            f"The data offers a shortcut: {entry.title} tells classes apart.",
            f"{offer} {outcome}; only a shift can clear the model.",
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
    yield from (offer for _, offer in _offers(audit, alone=False))
    for finding in audit.findings:
        yield from [finding.needs or ""] * (finding.counted_status is Status.UNDECIDED)
        yield from filter(None, [told(finding).remark])
    if audit.scan and (open_ := [row.cue.title for row in audit.scan.rows(Status.UNDECIDED, Status.UNTESTED)]):
        yield f"The scan does not settle whether {listing(open_, len(CUES), 'or')} gives the label away in the data."
    if any(cue_of(finding).carries_object for finding in _taken(audit)):
        yield _JUDGE


def untested(audit: AuditRecord) -> str:
    """One line on all that keeps this audit from being an all-clear."""
    findings, by_reason, no_teacher = audit.findings, dict[str, list[str]](), audit.teacher.lacking or ""
    known = {finding.cue for finding in findings}
    absent = [cue.title for cue in CUES.values() if cue.swap and not cue.part_of and cue.name not in known]
    by_reason["this audit lacks those tests" if findings else "the probe reliance was left out"] = (
        absent if findings else ["shortcuts"]
    )
    for finding in (finding for finding in findings if finding.status is Status.UNTESTED and not finding.kept):
        cue = cue_of(finding)
        is_possible = not cue.swap or cue.swap.is_possible(audit.data.masks, audit.teacher.finds_objects)
        by_reason.setdefault(why_untested(finding, is_possible, no_teacher), []).append(cue.title)
    if findings and audit.slices is None:
        by_reason.setdefault(no_teacher, []).append("slices")
    elif classes := list(dict.fromkeys(entry["label"] for entry in audit.unsearched_classes or ())):
        by_reason["they have too few images, or other classes more errors"] = [f"slices of {listing(classes, 3)}"]
    gaps = [f"{listing(titles, len(CUES))}, since {reason}" for reason, titles in by_reason.items() if titles]
    gaps += ["any other camera or site, which needs --shift"] * (not audit.shifts)
    sentences = [f"Not tested: {'; '.join(gaps) or 'cues that all classes share, beyond what the shifts show'}."]
    if kept := [cue_of(finding).title for finding in findings if finding.kept]:
        sentences.append(f"Kept as real evidence: {listing(kept, len(CUES))}.")
    if undecided := _titles(findings, Status.UNDECIDED):
        sentences.append(f"Undecided, for want of images: {listing(undecided, len(CUES))}.")
    if trained := _titles([finding for finding in findings if finding.trained_on], Status.CLEAR):
        sentences.append(f"Training changed {listing(trained, len(CUES))}, so a low effect is no independent evidence.")
    return " ".join(sentences)
