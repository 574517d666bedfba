"""A finding in plain sentences."""

from collections.abc import Iterator

from skindeep.cues import CUES
from skindeep.cues.base import Cue, Told
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.display.wording import counted, listing, percent, points, span

_MORE = "Give more images, and leave out --limit and images=."


def cue_of(finding: Finding) -> Cue:
    """A stored audit may hold a cue that is not built in."""
    return CUES.get(finding.cue) or Cue(finding.cue, finding.cue)


def told(finding: Finding) -> Told:
    return swap.tell(finding) if (swap := cue_of(finding).swap) else Told()


def phrase(finding: Finding) -> str:
    return f"{cue_of(finding).title} {told(finding).place}".strip()


def why_untested(finding: Finding) -> str:
    """For a cue that had the masks and the teacher that it needs."""
    swap = cue_of(finding).swap
    return swap.if_unchanged if swap and finding.images else "it needs two classes, and a few images of one"


def with_needs(finding: Finding, lacking: str = "") -> Finding:
    """It and its classes then say what would settle them. `lacking` is why the cue could not be tested at all."""

    def of_class(effect: Effect) -> Effect:
        needs = f"{counted(effect.images, 'image')} of this class cannot settle it. {_MORE}"
        return effect.replacing(needs=needs) if effect.status.flagged is None else effect

    classes = {label: of_class(effect) for label, effect in finding.per_class.items()}
    return finding.replacing(needs=_needs(finding, lacking), per_class=classes)


def _needs(finding: Finding, lacking: str) -> str | None:
    if finding.status.flagged is not None:
        return None
    if finding.status is not finding.own_status:
        return " ".join(part.needs for part in finding.parts if part.needs)
    title = cue_of(finding).title.capitalize()
    if finding.status is Status.UNTESTED:
        remedy = " Audit images whose classes differ in it, or gate on a --shift." * finding.changes_too_little
        return f"{title} was not tested, since {lacking or why_untested(finding)}.{remedy}"
    if finding.overall_status is Status.CLEAR:
        classes = listing(finding.classes_that_are(Status.UNDECIDED))
        return f"{title} is undecided, since too few images show {classes}. {_MORE}"
    return (
        f"{title} is undecided: on {counted(finding.images, 'image')}, the interval of its effect is "
        f"{span(finding.interval)} points, and the threshold is {points(finding.threshold)}. {_MORE}"
    )


def evidence(finding: Finding) -> Iterator[str]:
    """For the finding and each of its parts that is flagged."""
    for each in finding.with_parts:
        if each.overall_status is Status.FLAGGED:
            yield (
                f"With {phrase(each)} of another class, accuracy is {percent(each.other_class_accuracy)}, against "
                f"{percent(each.same_class_accuracy)} with that of the same class."
            )
        elif classes := each.classes_that_are(Status.FLAGGED):
            effects = [f"{points(each.per_class[label].size)} points on {label}" for label in classes]
            yield f"With {phrase(each)} of another class, it loses {listing(effects, 3)}."
