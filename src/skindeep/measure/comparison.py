"""Paired differences between audits of the same images: one metric, on two tables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skindeep.core.errors import require, some
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import Range
from skindeep.measure.catalog import catalog, signature, stored_scope
from skindeep.measure.metrics import Figure, Metric, merge_at
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.probes import stored_probes
from skindeep.measure.probes.base import Probe
from skindeep.measure.statistics import Statistic, difference
from skindeep.measure.summary import outline


@dataclass(frozen=True)
class NamedAudit:
    name: str
    summary: Json
    sets: Mapping[str, Observations]

    @cached_property
    def probes(self) -> dict[str, Probe]:
        return stored_probes(self.summary)

    @cached_property
    def signatures(self) -> dict[str, str]:
        return {spec: signature(probe, stored_scope(self.summary)) for spec, probe in self.probes.items()}

    def outline(self) -> Json:
        """For rules, the ranges of its figures. The rest of its summary stands as it is."""
        return _overlaid(self.summary, outline(stored_scope(self.summary, self.sets), self.probes))


def _overlaid(content: Json, ranges: Json) -> Json:
    def merged(own: object, other: object) -> object:
        return _overlaid(own, other) if isinstance(own, dict) and isinstance(other, dict) else other

    return {key: merged(own, ranges[key]) if key in ranges else own for key, own in content.items()}


class Change(NamedTuple):
    """Last minus first, at the last audit's path."""

    metric: Metric
    statistic: Statistic
    subjects: np.ndarray

    def estimate(self) -> Estimate:
        return self.statistic.estimate(self.subjects)


def _lined_up(first: NamedAudit, last: NamedAudit, shift: str) -> Observations:
    (first_order, first_keys), (last_order, last_keys) = (audit.sets[shift].pairing_order() for audit in (first, last))
    advice = "Audit both on the same DATA, with the same --limit and --seed."
    if (first.summary["format"] == 1) != (last.summary["format"] == 1) and len(first_keys) == len(last_keys):
        advice += " An audit of format 1 drew another sample for --limit: if it was made with that flag, run it again."
    require(
        first_keys == last_keys,
        f"{first.name} and {last.name} are audits of different images or labels"
        + (f" in the shift {shift!r}" if shift else "")
        + f" ({len(first_keys):,} and {len(last_keys):,} images, {len(set(first_keys) & set(last_keys)):,} in common). "
        + advice,
    )
    rows = np.empty_like(first_order)
    rows[last_order] = first_order
    return first.sets[shift].lined_up_with(last.sets[shift], rows)


def _metrics(audit: NamedAudit, sets: Mapping[str, Observations]) -> Iterator[Metric]:
    return (f for f in catalog(stored_scope(audit.summary, sets), audit.probes) if isinstance(f, Metric))


def changes(first: NamedAudit, last: NamedAudit) -> Iterator[Change]:
    """For the figures that both have. Intervals resample subjects if either audit knows them."""
    earlier = {shift: _lined_up(first, last, shift) for shift in last.sets if shift in first.sets}
    before = {metric.identity: metric for metric in _metrics(first, earlier)}
    for metric in _metrics(last, {shift: last.sets[shift] for shift in earlier}):
        if other := before.get(metric.identity):
            old, new = earlier[metric.shift], last.sets[metric.shift]
            statistic = difference(metric.measure(new), other.measure(old))
            yield Change(metric, statistic, (old if new.subject_names is None else new).subjects)


def differences(first: NamedAudit, last: NamedAudit) -> tuple[Json, Json]:
    """The differences, and their outline for rules."""
    roots = {figure.path[0] for figure in catalog(stored_scope(last.summary), last.probes)}
    tree: Json = dict.fromkeys(sorted(roots)) | {"probes": {}, "shifts": {}, "groups": {}, "per_class": {}}
    metrics = []
    for change in changes(first, last):
        merge_at(tree, change.metric.path[:-1], {change.metric.name: change.estimate().to_json()})
        metrics.append(change.metric)
    return tree, tree | difference_outline(metrics)


def difference_outline(figures: Iterable[Figure]) -> Json:
    tree: Json = {}
    for metric in (figure for figure in figures if isinstance(figure, Metric)):
        width = metric.unit.span.high - metric.unit.span.low
        merge_at(tree, metric.path[:-1], {metric.name: Range(-width, width).with_interval()})
    return tree


def mismatches(first: NamedAudit, last: NamedAudit) -> Iterator[str]:
    """Warnings of what the two audits did not do alike."""
    for audit, other in ((first, last), (last, first)):
        lone = [spec for spec, own in audit.signatures.items() if own not in other.signatures.values()]
        lone += [name for name in audit.summary["shifts"] if name not in other.summary["shifts"]]
        lone += [f"the group {name}" for name in audit.sets[MAIN].groups if name not in other.sets[MAIN].groups]
        if lone:
            yield f"Only {audit.name} has {some(lone)}, so there is no difference for that."
        if other.summary["format"] == 1 and audit.summary["data"].get("gray"):
            shared = (spec for spec, own in audit.signatures.items() if own in other.signatures.values())
            if changed := [spec for spec in shared if audit.probes[spec].keeps_gray]:
                yield (
                    f"{other.name} is of format 1, in which {some(changed)} painted gray images in colors. "
                    "Audit that model again before you read the difference there."
                )
    if len(thresholds := {audit.summary.get("threshold") or 0.5 for audit in (first, last)}) > 1:
        yield f"The audits have different thresholds ({some(sorted(thresholds))}), which alone moves their accuracies."
