"""What the probe stores under `reliance` in audit.json."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE
from skindeep.display.units import POINTS
from skindeep.measure import scores
from skindeep.measure.metrics import Fact, Figure, Metric, Path, Scope, constant
from skindeep.measure.observations import Observations
from skindeep.measure.probes.reliance.cues import (
    BACKGROUND,
    COLOR,
    GRAIN,
    KINDS,
    PATCH,
    PATCH_LEAD,
    SMALLEST_GRAINY_SIDE,
    TEXTURE,
    TINT_THRESHOLD,
    Kind,
)
from skindeep.measure.probes.reliance.pairs import pull_of
from skindeep.measure.statistics import Paired

_ROOT = "reliance"


def is_flagged(seen: Observations, spec: str, kind: Kind, label: str | None = None) -> bool | None:
    """Overall, or for one class."""
    is_above = kind.is_above_threshold(seen, spec, label)
    if kind is PATCH and is_above:
        own, around = (pull_of(seen, f"{spec}/{name}", label).value for name in ("patch", "patch/surroundings"))
        return own is not None and around is not None and own > PATCH_LEAD * around
    if kind is TEXTURE and is_flagged(seen, spec, GRAIN, label):
        return True
    return True if kind is COLOR and label is None and _tint_is_flagged(seen, spec) else is_above


def all_figures(spec: str, scope: Scope) -> Iterator[Figure]:
    for kind in KINDS.values():
        if kind is not BACKGROUND or scope.has_masks:
            yield from _of_cue((_ROOT, kind.key), spec, kind, scope)
    if min(scope.shape[1:]) >= SMALLEST_GRAINY_SIDE:
        yield from _of_cue((_ROOT, TEXTURE.key, GRAIN.key), spec, GRAIN, scope)
    yield from _of_patch((_ROOT, PATCH.key), spec)
    yield from _of_tint((_ROOT, COLOR.key, "tint"), spec)


def _of_cue(path: Path, spec: str, kind: Kind, scope: Scope) -> Iterator[Figure]:
    condition, trained_on = f"{spec}/{kind.key}", scope.history.trained_on(frozenset({kind.resembles or kind.key}))
    meaning = f"how far the answer follows a swapped {kind.key}"
    yield replace(_pull(path, condition), title=f"{kind.key} pull", meaning=meaning, trained_on=trained_on)
    yield from _verdict(path, spec, kind, None)
    yield constant((*path, "threshold"), kind.threshold)
    yield constant((*path, "class_threshold"), kind.class_threshold)
    yield constant((*path, "trained_on"), trained_on)
    for donor in ("same", "other"):
        measure = partial(scores.accuracy, condition=f"{condition}/{donor}")
        yield Metric((*path, f"{donor}_class_accuracy"), measure, bare=True)
    if kind.if_unchanged:
        yield Fact((*path, "changed"), lambda seen: seen.notes[spec]["changed"].get(kind.key), SHARE)
    for label in scope.labels:
        yield _pull((*path, "per_class", label), condition, label)
        yield from _verdict((*path, "per_class", label), spec, kind, label)


def _pull(path: Path, condition: str, label: str | None = None) -> Metric:
    measure = partial(pull_of, condition=condition, label=label)
    return Metric((*path, "pull"), measure, POINTS, direction=-1, bare=True, interval_key="interval")


def _verdict(path: Path, spec: str, kind: Kind, label: str | None) -> Iterator[Fact]:
    yield Fact((*path, "flagged"), lambda seen: is_flagged(seen, spec, kind, label), SHARE)
    yield Fact((*path, "images"), lambda seen: len(pull_of(seen, f"{spec}/{kind.key}", label).rows), COUNT)


def _of_patch(path: Path, spec: str) -> Iterator[Figure]:
    def noted(key: str, seen: Observations) -> object:
        return seen.notes[spec]["patch"].get(key)

    yield Fact((*path, "box"), partial(noted, "box"), [SHARE] * 4)
    yield Fact((*path, "map"), partial(noted, "map"), replace(SIGNED_SHARE, nested=True))
    yield Fact((*path, "pictures"), partial(noted, "pictures"), "")
    yield Fact((*path, "may_be_mark"), partial(noted, "may_be_mark"), SHARE)
    yield from _follow_up((*path, "surroundings"), "pull", partial(pull_of, condition=f"{spec}/patch/surroundings"))


def _of_tint(path: Path, spec: str) -> Iterator[Figure]:
    yield from _follow_up(path, "drop", partial(scores.drop, condition=f"{spec}/tint"))
    yield Fact((*path, "flagged"), partial(_tint_is_flagged, spec=spec), SHARE)
    yield Fact((*path, "hue"), lambda seen: seen.notes[spec].get("hue"), "")


def _follow_up(path: Path, name: str, measure: Callable[[Observations], Paired]) -> Iterator[Fact]:
    """Most audits have no cause to run its trial, so audits are not compared on it."""
    yield Fact((*path, name), lambda seen: measure(seen).value, SIGNED_SHARE)
    yield Fact((*path, "interval"), lambda seen: measure(seen).estimate(seen.subjects).interval, [SIGNED_SHARE] * 2)


def _tint_is_flagged(seen: Observations, spec: str) -> bool | None:
    low = scores.drop(seen, condition=f"{spec}/tint").estimate(seen.subjects).low
    return None if low is None else low > TINT_THRESHOLD
