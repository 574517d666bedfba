"""Every figure of an audit, listed from its request alone. Rules, the summary, comparisons and tables all read this."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from skindeep.core.rules import COUNT, SHARE
from skindeep.measure import errors
from skindeep.measure.conditions import class_figures, condition_figures
from skindeep.measure.groups import cells_of, group_figures
from skindeep.measure.metrics import Contents, Fact, Figure, Metric, Scope, constant
from skindeep.measure.observations import CLEAN, MAIN, Observations
from skindeep.measure.probes import PROBES, kind_of
from skindeep.measure.probes.base import Probe
from skindeep.measure.scores import CALIBRATION_BINS

_BIN = {"images": COUNT, "confidence": SHARE, "accuracy": SHARE}


def catalog(scope: Scope, probes: Mapping[str, Probe]) -> Iterator[Figure]:
    for shift, contents in scope.sets.items():
        for figure in _of_set(shift, contents):
            yield replace(figure, shift=shift) if isinstance(figure, Fact) else _identified(figure, shift=shift)
    for spec, probe in probes.items():
        yield from _of_probe(spec, probe, scope)
    for across in dict.fromkeys(kind.across for kind in PROBES.values()):
        yield from (_identified(f) if isinstance(f, Metric) else f for f in across(probes, scope))


def _identified(metric: Metric, shift: str = MAIN) -> Metric:
    return replace(metric, shift=shift, identity=metric.identity or metric.path)


def _of_set(shift: str, contents: Contents) -> Iterator[Figure]:
    root, own = (("shifts", shift),) * 2 if shift else ((), (CLEAN,))
    for metric in condition_figures(own, CLEAN, shift or CLEAN):
        yield replace(metric, origin="shift" if shift else "clean")
    yield Fact((*own, "confusion"), errors.confusion, {label: replace(COUNT, nested=True) for label in contents.labels})
    yield Fact((*own, "reliability"), errors.reliability, [_BIN] * CALIBRATION_BINS)
    for label in contents.labels:
        yield from class_figures((*root, "per_class", label), label)
    for column, values in contents.groups.items():
        yield from group_figures((*root, "groups", column), column, values, f" in {shift}" if shift else "")


def signature(probe: Probe, scope: Scope) -> str:
    """Equal for equal probes, however they were spelled."""
    return json.dumps([kind_of(probe), probe.settings(scope.shape)], sort_keys=True)


def _of_probe(spec: str, probe: Probe, scope: Scope) -> Iterator[Figure]:
    trained_on, same = probe.trained_on(scope.history), signature(probe, scope)
    for figure in probe.figures(spec, scope):
        if isinstance(figure, Metric):
            path = [
                None if pair == ("probes", spec) else pair[1]
                for pair in zip(("", *figure.path), figure.path, strict=False)
            ]
            # A figure outside the probe's own entry says for itself whether it was trained on.
            mark = trained_on if None in path else figure.trained_on
            figure = replace(figure, origin="probe", identity=(same, *path), trained_on=mark)
        yield figure
    for key, value in (("trained_on", trained_on), ("kind", kind_of(probe)), ("settings", probe.settings(scope.shape))):
        yield constant(("probes", spec, key), value)


def contents_of(seen: Observations) -> Contents:
    cells = partial(cells_of, seen)
    return Contents(list(seen.classes), {c: {v: list(row) for v, row in cells(c).items()} for c in seen.groups})
