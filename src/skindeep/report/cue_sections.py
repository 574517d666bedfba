"""The sections of an audit's page on cues: those that the data offers, and those that the model takes."""

from collections.abc import Iterator, Sequence

from skindeep.cues.finding import MANY_IMAGES, TOLERANCE, WIDE_TOLERANCE, Effect, Finding, Status
from skindeep.cues.wording import cue_of, told
from skindeep.display.blocks import Bar, Cell, Heading, Paragraph, Section, Table, figure_cell
from skindeep.display.figures import COLORS
from skindeep.display.wording import counted, percent, points, span
from skindeep.measure.gallery import flipped_cards
from skindeep.report.shortcuts import swaps_of
from skindeep.results.audit import AuditRecord
from skindeep.scanning.results import CueScan

_FEW = 4  # examples for a cue that is not flagged, since pictures make the page heavy
_METHOD = (
    "Each image takes one cue from another image. The effect is the accuracy when that image is of the same class, "
    "minus the accuracy when it is not. The damage of swapping cancels, so this shows reliance, not mere sensitivity."
)
_STATUSES = (
    "A cue is flagged when the whole interval of its effect lies above the threshold (the dotted line), over all "
    f"images or for one class. It is clear when the interval ends at most {points(TOLERANCE)} points past it, or "
    f"{points(WIDE_TOLERANCE)} from {MANY_IMAGES} images on. A swap shows only cues that differ between the "
    "classes here: a model can still fail when all of them change."
)
_SWAPS = "From left to right: an image that the model got right, one of another class, and the swap that it got wrong."


def cue_sections(audit: AuditRecord) -> Iterator[Section]:
    if audit.scan:
        yield _scan_section(audit.scan)
    if not (every := [each for finding in audit.findings for each in finding.with_parts]):
        return
    headings = ["Cue", "Same class", "Other class", None, "Effect, in points", "Status"]
    table = Table("reliance", headings, [*map(_row, every)])
    measured = [finding for finding in every if finding.images]
    by_class = Table("pulls", ["Class", *(finding.cue for finding in measured)], _class_rows(measured), shown=12)
    blocks = (Paragraph(_METHOD), table, Paragraph(_STATUSES, is_note=True), Heading("Effects by class"), by_class)
    yield Section("What the model leans on", blocks)
    for finding in every:
        yield from told(finding).sections
    for finding in every:
        if shown := swaps_of(finding, audit):
            flipped = shown["flipped"][: None if finding.own_status is Status.FLAGGED else _FEW]
            cards = flipped_cards(shown | {"flipped": flipped}, ("original", "donor", "altered"))
            heading = Heading(f"With {cue_of(finding).title} of another class")
            yield Section("Swaps that changed its mind", [Paragraph(_SWAPS, is_note=True), heading, cards])


def _row(finding: Finding) -> list[Cell | Bar]:
    effect, is_flagged = finding.estimate, finding.counted_status is Status.FLAGGED
    why = finding.reason or f"threshold {points(finding.threshold)}"
    if finding.kept:
        why = "kept as real evidence"
    elif finding.status is not finding.own_status:
        why = f"by its {' and '.join(part.cue for part in finding.parts if part.status is finding.status)}"
    elif is_flagged and finding.overall_status is not Status.FLAGGED:
        why = f"for {counted(len(finding.classes_that_are(Status.FLAGGED)), 'class')}"
    return [
        Cell(finding.cue, counted(finding.images, "image"), trained_on=finding.trained_on),
        Cell(percent(finding.same_class_accuracy)),
        Cell(percent(finding.other_class_accuracy)),
        Bar(effect, COLORS[is_flagged], bool(finding.trained_on), finding.threshold),
        Cell(points(effect.value), span(effect.interval), "strong"),
        Cell(finding.status, why, "bad" if is_flagged else ""),
    ]


def _class_rows(findings: Sequence[Finding]) -> list[list[Cell]]:
    """Flagged classes first, then by their highest effect."""

    def cell(own: Effect) -> Cell:
        text, interval = points(own.estimate.value), span(own.estimate.interval)
        return Cell(f"⚑ {text}", interval, "bad") if own.status.flagged else Cell(text, interval)

    labels = dict.fromkeys(label for finding in findings for label in finding.per_class)
    classes = {label: [finding.per_class.get(label, Effect()) for finding in findings] for label in labels}
    order = sorted(classes, key=lambda label: max((bool(e.status.flagged), e.size) for e in classes[label]))
    return [[Cell(label), *map(cell, classes[label])] for label in reversed(order)]


def _scan_section(scan: CueScan) -> Section:
    entries = [row.cue for row in scan.rows()]
    rows = [
        [
            Cell(entry.title, entry.cause or ""),
            figure_cell(entry.balanced_accuracy, is_strong=entry.is_finding),
            Cell(entry.status, "kept as real evidence" * entry.kept, "bad" if entry.is_finding else ""),
        ]
        for entry in entries
    ]
    method = (
        "How well a small learner tells the label from each of these alone, on a sample of "
        f"{counted(scan.sample.images, 'image')}. Chance is {percent(scan.chance)}."
    )
    notes = [*scan.sample.notes, *(note for entry in entries for note in entry.notes)]
    note = " ".join([*notes, "For pictures and advice, run skindeep scan on the training data."])
    table = Table("scan", ["Cue", "Balanced accuracy", "Status"], rows)
    return Section("What the data offers", [Paragraph(method), table, Paragraph(note, is_note=True)])
