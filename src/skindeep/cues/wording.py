"""A finding in plain sentences."""

from collections.abc import Iterator

from skindeep.cues import cue_named
from skindeep.cues.finding import Effect, Finding, Status
from skindeep.display.wording import counted, listing, percent, points, span

_MORE = "Give more images, and leave out --limit and images=."


def why_untested(finding: Finding, is_possible: bool = True) -> str:
    cue = cue_named(finding.cue)
    if not is_possible:
        return "it needs a teacher" + " or masks (#mask=)" * (not cue.needs_teacher)
    return cue.if_unchanged if finding.overall.images else cue.if_too_few


def needs(finding: Finding, is_possible: bool = True) -> str:
    """What keeps it from being flagged or clear, and what would settle it. Empty if nothing does."""
    if finding.status.flagged is not None:
        return ""
    if finding.status is not finding.own_status:
        return " ".join(needs(part) for part in finding.parts).strip()
    title, effect = cue_named(finding.cue).title.capitalize(), finding.overall
    if finding.status is Status.UNTESTED:
        remedy = " Audit images whose classes differ in it, or gate on a --shift." * finding.changes_too_little
        return f"{title} was not tested, since {why_untested(finding, is_possible)}.{remedy}"
    if effect.status is Status.CLEAR:
        return f"{title} is undecided, since too few images show {listing(finding.open_classes)}. {_MORE}"
    return (
        f"{title} is undecided: on {counted(effect.images, 'image')}, the interval of its effect is "
        f"{span(effect.estimate.interval)} points, and the threshold is {points(finding.margin)}. {_MORE}"
    )


def needs_of_class(effect: Effect) -> str | None:
    is_open = effect.status.flagged is None
    return f"{counted(effect.images, 'image')} of this class cannot settle it. {_MORE}" if is_open else None


def evidence(finding: Finding) -> Iterator[str]:
    """For the finding and each of its parts that is flagged."""
    for each in finding.with_parts:
        if each.own_status is not Status.FLAGGED:
            continue
        phrase, (same, other), classes = cue_named(each.cue).phrase(each), each.accuracies, each.flagged_classes
        if each.overall.status is Status.FLAGGED:
            yield (
                f"With {phrase} of another class, accuracy is {percent(other)}, against {percent(same)} with that "
                "of the same class."
            )
        else:
            effects = [f"{points(each.per_class[label].size)} points on {label}" for label in classes]
            yield f"With {phrase} of another class, it loses {listing(effects, 3)}."
