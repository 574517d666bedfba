"""What the probe stores under `reliance` in audit.json."""

from collections.abc import Callable, Iterator
from functools import partial

from skindeep.core.rules import COUNT, SHARE
from skindeep.cues.base import Cue
from skindeep.cues.finding import Effect, Finding
from skindeep.cues.wording import needs, needs_of_class
from skindeep.display.units import POINTS
from skindeep.measure import scores
from skindeep.measure.metrics import Fact, Figure, Metric, Scope, constant
from skindeep.measure.observations import Observations
from skindeep.measure.probes.reliance.trials import pull_of

ROOT = "reliance"
_ACCURACIES = {"same": "same_class_accuracy", "other": "other_class_accuracy"}


def path_of(cue: Cue) -> tuple[str, ...]:
    return ROOT, *filter(None, [cue.part_of]), cue.name


def cue_figures(cue: Cue, spec: str, scope: Scope) -> Iterator[Figure]:
    path, condition = path_of(cue), f"{spec}/{cue.name}"
    trained_on = scope.history.trained_on(frozenset({cue.part_of or cue.name}))

    def found(seen: Observations) -> Finding:
        return seen.notes[spec].get(cue.name) or Finding(cue.name, cue.margin, class_margin=cue.class_margin)

    def fact(key: str, read: Callable[[Finding], object], outline: object = "") -> Fact:
        return Fact((*path, key), lambda seen: read(found(seen)), outline)

    def of_class(label: str, key: str, read: Callable[[Effect], object], outline: object = "") -> Fact:
        return Fact((*path, "per_class", label, key), lambda s: read(found(s).per_class.get(label, Effect())), outline)

    is_possible = cue.can_be_tested(scope.has_masks, scope.finds_objects)
    yield fact("status", lambda finding: finding.status.value)
    yield fact("flagged", lambda finding: finding.status.flagged, SHARE)
    yield fact("needs", lambda finding: needs(finding, is_possible) or None)
    yield fact("overall_status", lambda finding: finding.overall.status.value)
    yield fact("images", lambda finding: finding.overall.images, COUNT)
    if cue.if_unchanged:
        yield fact("changed", lambda finding: finding.changed, SHARE)
    yield fact("threshold", lambda finding: finding.margin, cue.margin)
    yield fact("class_threshold", lambda finding: finding.class_margin, cue.class_margin)
    yield constant((*path, "trained_on"), trained_on)
    for key, outline in cue.details.items():
        yield fact(key, partial(_detail, key), outline)
    if not is_possible:
        yield from (constant((*path, key), None) for key in ("pull", "interval", *_ACCURACIES.values()))
        yield constant((*path, "per_class"), {})
        return
    pull, meaning = partial(pull_of, condition=condition), f"how far the answer follows {cue.title} of another class"
    yield Metric((*path, "pull"), pull, POINTS, -1, f"{cue.name} effect", meaning, trained_on=trained_on)
    for donor, key in _ACCURACIES.items():
        yield Metric((*path, key), partial(scores.accuracy, condition=f"{condition}/{donor}"))
    for label in scope.labels:
        yield Metric((*path, "per_class", label, "pull"), partial(pull, label=label), POINTS, -1)
        yield of_class(label, "status", lambda effect: effect.status.value)
        yield of_class(label, "flagged", lambda effect: effect.status.flagged, SHARE)
        yield of_class(label, "needs", needs_of_class)
        yield constant((*path, "per_class", label, "description"), None)
        yield of_class(label, "images", lambda effect: effect.images, COUNT)


def _detail(key: str, finding: Finding) -> object:
    return finding.details.get(key)
