"""From observations to the figures of `audit.json`, and the outline of those that rules are checked against."""

from collections.abc import Mapping

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import Range
from skindeep.measure.catalog import catalog
from skindeep.measure.errors import attracting_class
from skindeep.measure.metrics import Fact, Scope, merge_at
from skindeep.measure.observations import CLEAN, MAIN, Observations
from skindeep.measure.probes.base import Probe


def _empty() -> Json:
    return {CLEAN: {}, "probes": {}, "shifts": {}, "groups": {}, "per_class": {}}


def summarize(sets: Mapping[str, Observations], scope: Scope, probes: Mapping[str, Probe]) -> Json:
    summary = _empty()
    for figure in catalog(scope, probes):
        seen = sets[figure.shift]
        if isinstance(figure, Fact):
            content = {figure.path[-1]: figure.find(seen)}
        elif figure.bare and not figure.interval_key:
            content = figure.stored(Estimate(figure.measure(seen).value))
        else:
            content = figure.stored(figure.measure(seen).estimate(seen.subjects))
        merge_at(summary, figure.path[:-1], content)
    for name, entry in summary["shifts"].items():
        entry["errors_go_to"] = attracting_class(sets[name], CLEAN, sets[MAIN])
    return summary


def outline(scope: Scope, probes: Mapping[str, Probe]) -> Json:
    tree = _empty()
    for figure in catalog(scope, probes):
        content = {figure.path[-1]: figure.outline} if isinstance(figure, Fact) else figure.outlined()
        merge_at(tree, figure.path[:-1], content)
    for entry in tree["shifts"].values():
        entry["errors_go_to"] = Range(0, nested=True)
    return tree
