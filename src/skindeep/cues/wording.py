"""A finding in plain sentences."""

from collections.abc import Iterator

import torch

from skindeep.cues import CUES
from skindeep.cues.base import Cue, Swap, Told
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.display.wording import counted, listing, percent, points, span

_MORE = "Give more images, and leave out --limit and images=."
_SEARCHED_CLASSES = 150  # the most that the search for marks can cover


def cue_of(finding: Finding) -> Cue:
    """The user's own cue is read back by its name and title, without its code."""
    return CUES.get(finding.cue) or Cue(finding.cue, finding.title or finding.cue, swap=Swap(torch.clone))


def told(finding: Finding) -> Told:
    return swap.tell(finding) if (swap := cue_of(finding).swap) else Told()


def phrase(finding: Finding) -> str:
    return f"{cue_of(finding).title} {told(finding).place}".strip()


def why_untested(finding: Finding, is_possible: bool, no_teacher: str = "") -> str:
    """`is_possible` says whether its swap had the teacher or the masks that it needs."""
    swap = cue_of(finding).swap
    if swap and finding.changes_too_little:
        return swap.if_unchanged
    if is_possible and not finding.images:
        return "it needs two classes, and a few images of one"
    return no_teacher or "it needs a teacher" + " or masks (#mask=)" * (not swap or swap.needs != "marks")


def status_text(finding: Finding) -> str:
    """Without its parts."""
    return ", ".join(filter(None, [finding.own_status, finding.reason, "kept" * finding.kept]))


def with_needs(finding: Finding, is_possible: bool = True) -> Finding:
    """It and its classes then say what would settle them."""
    needs = _needs(finding, is_possible)

    def of_class(effect: Effect) -> Effect:
        too_few = f"{counted(effect.images, 'image')} of this class cannot settle it. {_MORE}"
        own = needs if finding.status is Status.UNTESTED else too_few
        return effect.replacing(needs=own) if effect.status.flagged is None else effect

    classes = {label: of_class(effect) for label, effect in finding.per_class.items()}
    return finding.replacing(needs=needs, per_class=classes)


def _needs(finding: Finding, is_possible: bool) -> str | None:
    if finding.status.flagged is not None:
        return None
    if finding.status is not finding.own_status:
        return " ".join(part.needs for part in finding.parts if part.needs)
    title = capitalized(cue_of(finding).title)
    if finding.status is Status.UNTESTED:
        remedy = " Audit images whose classes differ in it, or gate on a --shift." * finding.changes_too_little
        return f"{title} was not tested, since {why_untested(finding, is_possible)}.{remedy}"
    if finding.overall_status is not Status.UNDECIDED:
        classes = listing(finding.classes_that_are(Status.UNDECIDED))
        remedy = (
            f"Audit at most {_SEARCHED_CLASSES} classes at a time."
            if len(finding.per_class) > _SEARCHED_CLASSES
            else _MORE
        )
        return f"{title} is undecided, since too few images show {classes}. {remedy}"
    return (
        f"{title} is undecided: on {counted(finding.images, 'image')}, the interval of its effect is "
        f"{span(finding.interval)} points, and the threshold is {points(finding.threshold)}. {_MORE}"
    )


def evidence(finding: Finding) -> Iterator[str]:
    """For the finding and each of its parts that is flagged."""
    for each in (each for each in finding.with_parts if not each.kept):
        if each.overall_status is Status.FLAGGED:
            yield (
                f"With {phrase(each)} of another class, accuracy is {percent(each.other_class_accuracy)}, against "
                f"{percent(each.same_class_accuracy)} with that of the same class."
            )
        elif classes := each.classes_that_are(Status.FLAGGED):
            effects = [f"{points(each.per_class[label].size)} points on {label}" for label in classes]
            yield f"With {phrase(each)} of another class, it loses {listing(effects, 3)}."


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
