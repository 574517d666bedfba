"""For each cue that the audit flagged, the augmentation that makes it useless."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from skindeep.cues import CUES
from skindeep.cues.finding import Finding, Status
from skindeep.cues.wording import phrase
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Risk, Treatment
from skindeep.learn.methods.cure import CURES, GENERAL, Cure
from skindeep.results.comparison import NamedAudit

# Both are multiplied by the cue's effect. A short trial understates a cure, whose cost at home comes before its gain.
_WEIGHT, _LEEWAY = 8.0, 0.15
_STRONG, _DECISIVE = 0.25, 0.5  # effects over all images


def _flagged(case: Case, before: NamedAudit) -> Iterator[tuple[Finding, Cure]]:
    for finding in (each for whole in before.record.findings for each in whole.with_parts):
        if finding.cue in CURES and finding.own_status is Status.FLAGGED:
            # The teacher's masks are too rough to train on.
            is_possible = case.training.has_masks or CURES[finding.cue].needs != "objects"
            if is_possible and case.may_change(CURES[finding.cue].perturbs | (cure := _cure_of(finding)).perturbs()):
                yield finding, cure


def is_strong_shortcut(finding: Finding) -> bool:
    """No part of the object, and so strong that even the clean images' accuracy rests on it."""
    return not CUES[finding.cue].carries_object and finding.size >= _STRONG


def _is_plain_shortcut(finding: Finding) -> bool:
    return CURES[finding.cue].is_harmless or is_strong_shortcut(finding)


def _add_plain(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    found = so_far
    for finding, cure in _flagged(case, before):
        found = _treating(case, found, finding, cure) if _is_plain_shortcut(finding) else found
    return None if found is so_far else found


def _add_doubtful(cue: str, case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    """Unlabelled images show which cues differ at the site, unless one decides the answers, pseudo-labels and all."""
    least = _DECISIVE if case.unlabelled else -1
    for finding, cure in _flagged(case, before):
        if finding.cue == cue and not _is_plain_shortcut(finding) and finding.size >= least:
            effect = max(0, finding.size)
            risk = Risk(cue, cure, _WEIGHT * effect, _LEEWAY * effect)
            return replace(_treating(case, so_far, finding, cure), risk=risk)
    return None


def _treating(case: Case, so_far: Treatment, finding: Finding, added: Cure) -> Treatment:
    own = so_far.cure
    cues, general = tuple(dict.fromkeys((*own.cues, *added.cues))), (*added.general, *own.general)
    cure = replace(own, cues=cues, general=general, box=own.box or added.box)
    # A refitted head starts blind to the cue, which spares the features.
    refits = case.is_careful and (finding.size >= _STRONG or _is_plain_shortcut(finding))
    settings = {"fit_head": True} if refits else {}
    return so_far.because(_reason(finding), cure=cure, treated=(*so_far.treated, finding), settings=settings)


def _cure_of(finding: Finding) -> Cure:
    # The negative of a dark picture still shows its exposure.
    key = "exposure" if finding.cue == "tone" and finding.details.get("surroundings") else finding.cue
    box = tuple(round(edge, 3) for edge in finding.details.get("box") or ())
    return Cure((), (key,)) if key in GENERAL else Cure((key,), box=box)


def _reason(finding: Finding) -> str:
    size, where = finding.size, ""
    if finding.overall_status is not Status.FLAGGED:
        label = finding.classes_that_are(Status.FLAGGED)[0]
        size, where = finding.per_class[label].size, f" in the class {label}"
    return f"Swapping {phrase(finding)} costs the starting model {100 * size:.0f} points{where}."


OF_PLAIN_SHORTCUTS = Remedy("cure", _add_plain)
OF_EACH_OTHER_CUE = [Remedy(f"cure of {name}", partial(_add_doubtful, name)) for name in CURES]
