"""From observations to the figures of `audit.json`, and the outline of those that rules are checked against."""

from collections.abc import Mapping
from typing import Any

from skindeep.core.estimate import PLAIN_FIGURES, Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import Range
from skindeep.measure.catalog import catalog
from skindeep.measure.errors import attracting_class
from skindeep.measure.metrics import Fact, Metric, Path, Scope, merge_at
from skindeep.measure.observations import CLEAN, MAIN, Observations
from skindeep.measure.probes.base import Probe


def _empty() -> Json:
    return {CLEAN: {}, "probes": {}, "shifts": {}, "groups": {}, "per_class": {}}


def summarize(sets: Mapping[str, Observations], scope: Scope, probes: Mapping[str, Probe]) -> Json:
    summary = _empty()
    for figure in catalog(scope, probes):
        seen = sets[figure.shift]
        content = {figure.path[-1]: figure.find(seen)} if isinstance(figure, Fact) else _measured(figure, seen)
        merge_at(summary, figure.path[:-1], content)
    for name, entry in summary["shifts"].items():
        entry["errors_go_to"] = attracting_class(sets[name], CLEAN, sets[MAIN])
    return summary


def _measured(metric: Metric, seen: Observations) -> Json:
    statistic, key = metric.measure(seen), _interval_key(metric.path)
    estimate = Estimate(statistic.value) if key == "" else statistic.estimate(seen.subjects)
    return _laid_out(metric.path, estimate) | statistic.lacking


def _interval_key(path: Path) -> str | None:
    """For a figure that is stored as a plain number. A group's accuracy is none, and a class's shape bias is one."""
    if (path[2:] if path[0] == "shifts" else path)[0] == "groups":
        return None
    return "" if path[0] == "probes" and path[2:-1] == ("per_class",) else PLAIN_FIGURES.get(path[-1])


def _laid_out(path: Path, estimate: Estimate) -> Json:
    if (key := _interval_key(path)) is None:
        return {path[-1]: estimate.to_json()}
    return {path[-1]: estimate.value} | ({key: estimate.interval} if key else {})


def outline(scope: Scope, probes: Mapping[str, Probe]) -> Json:
    tree = _empty()
    for figure in catalog(scope, probes):
        if isinstance(figure, Fact):
            content = {figure.path[-1]: figure.outline}
        else:
            span: Any = figure.unit.span
            content = _laid_out(figure.path, Estimate(span, span, span))
        merge_at(tree, figure.path[:-1], content)
    for entry in tree["shifts"].values():
        entry["errors_go_to"] = Range(0, nested=True)
    return tree
