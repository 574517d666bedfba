"""The probe's sections of the report."""

from collections.abc import Iterator, Sequence

from skindeep.core.folders import Json
from skindeep.cues import cue_named
from skindeep.cues.finding import TOLERANCE, Effect, Finding, Status
from skindeep.display.blocks import Bar, Cell, Heading, Paragraph, Section, Table
from skindeep.display.figures import COLORS
from skindeep.display.wording import counted, percent, points, span
from skindeep.measure.gallery import flipped_cards

_FEW = 4  # examples for a cue that is not flagged, since pictures make the page heavy
_METHOD = (
    "Each image takes one cue from another image. The effect is the accuracy when that image is of the same class, "
    "minus the accuracy when it is not. The damage of swapping cancels, so this shows reliance, not mere sensitivity."
)
_STATUSES = (
    "A cue is flagged when the whole interval of its effect lies above the threshold (the dotted line), over all "
    f"images or for one class. It is clear when the interval ends at most {points(TOLERANCE)} points past it. A swap "
    "shows only cues that differ between the classes here: a model can still fail when all of them change."
)
_SWAPS = "From left to right: an image that the model got right, one of another class, and the swap that it got wrong."


def all_sections(spec: str, findings: Sequence[Finding], samples: Json) -> Iterator[Section]:
    every = [each for finding in findings for each in finding.with_parts]
    headings = ["Cue", "Same class", "Other class", None, "Effect, in points", "Status"]
    table = Table("reliance", headings, [*map(_row, every)])
    measured = [finding for finding in every if finding.overall.images]
    by_class = Table("pulls", ["Class", *(finding.cue for finding in measured)], _class_rows(measured), shown=12)
    blocks = (Paragraph(_METHOD), table, Paragraph(_STATUSES, is_note=True), Heading("Effects by class"), by_class)
    yield Section("What the model leans on", blocks)
    for finding in every:
        yield from cue_named(finding.cue).sections(finding)
    for finding in every:
        if shown := samples.get(f"{spec}/{finding.cue}/other"):
            flipped = shown["flipped"][: None if finding.own_status is Status.FLAGGED else _FEW]
            cards = flipped_cards(shown | {"flipped": flipped}, ("original", "donor", "altered"))
            heading = Heading(f"With {cue_named(finding.cue).title} of another class")
            yield Section("Swaps that changed its mind", [Paragraph(_SWAPS, is_note=True), heading, cards])


def _row(finding: Finding) -> list[Cell | Bar]:
    effect, is_flagged = finding.overall.estimate, finding.status is Status.FLAGGED
    why = f"threshold {points(finding.margin)}"
    if finding.status is not finding.own_status:
        why = f"by its {' and '.join(part.cue for part in finding.parts if part.status is finding.status)}"
    elif is_flagged and finding.overall.status is not Status.FLAGGED:
        why = f"for {counted(len(finding.flagged_classes), 'class')}"
    return [
        Cell(finding.cue, counted(finding.overall.images, "image"), trained_on=finding.trained_on),
        *(Cell(percent(accuracy)) for accuracy in finding.accuracies),
        Bar(effect, COLORS[is_flagged], bool(finding.trained_on), finding.margin),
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
