"""Paired differences between audits of the same images: one metric, on two tables."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from skindeep.core.errors import require, some
from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import LOOK_ALIKES, Range
from skindeep.measure.catalog import catalog, signature
from skindeep.measure.metrics import Figure, Metric, merge_at
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.probes.base import Probe
from skindeep.measure.statistics import Statistic, difference
from skindeep.measure.summary import outline
from skindeep.results.audit import AuditRecord

Pair = tuple[Observations, Observations]  # two audits' answers on the same rows


@dataclass(frozen=True)
class NamedAudit:
    name: str
    record: AuditRecord
    sets: Mapping[str, Observations]

    def outline(self) -> Json:
        """For rules, the ranges of its figures. The rest of its summary stands as it is."""
        return _overlaid(self.record.tree, outline(self.record.scope(self.sets), self.record.used_probes))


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


def _paired(first: NamedAudit, last: NamedAudit, shift: str) -> Pair:
    """Both audits' answers on the same rows. What one left out as a training image counts for neither."""
    old, new = first.sets[shift], last.sets[shift]
    old_out, new_out = (audit.record.sets[shift].left_out for audit in (first, last))
    if (old_out or new_out) and len(old) + old_out == len(new) + new_out:
        in_new, in_old = np.isin(old.digests, new.digests), np.isin(new.digests, old.digests)
        if in_new.any() and np.count_nonzero(~in_new) <= new_out:
            old, new = old.only(in_new), new.only(in_old)
    (old_order, old_keys), (new_order, new_keys) = old.pairing_order(), new.pairing_order()
    advice = "Audit both on the same DATA, with the same --limit and --seed, and on images that neither was trained on."
    if first.record.format != last.record.format:
        advice += " Earlier releases drew another sample for --limit: if one was made with that flag, run it again."
    require(
        old_keys == new_keys,
        f"{first.name} and {last.name} are audits of different images or labels"
        + (f" in the shift {shift!r}" if shift else "")
        + f" ({len(old_keys):,} and {len(new_keys):,} images, {len(set(old_keys) & set(new_keys)):,} in common). "
        + advice,
    )
    rows = np.empty_like(old_order)
    rows[new_order] = old_order
    return old.lined_up_with(new, rows), new


def _comparable_probes(audit: AuditRecord, other: AuditRecord) -> dict[str, Probe]:
    """In format 1, some probes gave gray images color, and so were other probes than today's."""
    differs = audit.format == 1 and other.data.gray
    return {spec: probe for spec, probe in audit.used_probes.items() if not (differs and probe.keeps_gray)}


def _metrics(audit: AuditRecord, other: AuditRecord, sets: Mapping[str, Observations]) -> Iterator[Metric]:
    return (f for f in catalog(audit.scope(sets), _comparable_probes(audit, other)) if isinstance(f, Metric))


def _pairs(first: NamedAudit, last: NamedAudit) -> dict[str, Pair]:
    return {shift: _paired(first, last, shift) for shift in last.sets if shift in first.sets}


def _without_look_alikes(pair: Pair) -> Pair:
    """Those of either model. The same pair if that is none of its images, or all."""
    kept = ~_is_look_alike(pair)
    return (pair[0].only(kept), pair[1].only(kept)) if kept.any() and not kept.all() else pair


def _is_look_alike(pair: Pair) -> np.ndarray:
    return pair[0].is_look_alike | pair[1].is_look_alike


def _with_lower_gain(pair: Pair) -> Pair:
    def gain(own: Pair) -> float:
        return float((own[1].correct() - own[0].correct()).mean())

    return min(pair, _without_look_alikes(pair), key=gain)


def _changes(first: NamedAudit, last: NamedAudit, pairs: Mapping[str, Pair]) -> Iterator[Change]:
    earlier, later = ({shift: pair[side] for shift, pair in pairs.items()} for side in (0, 1))
    before = {metric.identity: metric for metric in _metrics(first.record, last.record, earlier)}
    for metric in _metrics(last.record, first.record, later):
        if other := before.get(metric.identity):
            old, new = pairs[metric.shift]
            statistic = difference(metric.measure(new), other.measure(old))
            yield Change(metric, statistic, (old if new.subject_names is None else new).subjects)


def changes(first: NamedAudit, last: NamedAudit) -> Iterator[Change]:
    """For the figures that both have. Intervals resample subjects if either audit knows them.

    Each set counts with its look-alikes or without, whichever shows the last model's gain to be lower.
    """
    return _changes(first, last, {shift: _with_lower_gain(pair) for shift, pair in _pairs(first, last).items()})


def _as_tree(found: Iterable[Change]) -> Json:
    tree: Json = {"probes": {}, "shifts": {}, "groups": {}, "per_class": {}}
    for metric, statistic, subjects in found:
        merge_at(tree, metric.path[:-1], {metric.name: statistic.estimate(subjects).to_json()} | statistic.lacking)
    return tree


def differences(first: NamedAudit, last: NamedAudit) -> tuple[Json, Json]:
    """The differences, and their outline for rules."""
    roots = {figure.path[0] for figure in catalog(last.record.scope(), last.record.used_probes)}
    pairs, found = _pairs(first, last), list(changes(first, last))
    tree: Json = dict.fromkeys(sorted(roots)) | _as_tree(found)
    entries = {MAIN: tree} | tree["shifts"]
    for shift, entry in entries.items():
        entry["seen_in_training"] = any(audit.record.sets[shift].seen_in_training for audit in (first, last))
    ranges = tree | difference_outline(change.metric for change in found)
    if suspected := {shift: pair for shift, pair in pairs.items() if _is_look_alike(pair).any()}:
        rest = {shift: _without_look_alikes(pair) for shift, pair in pairs.items()}
        ways = [_as_tree(_changes(first, last, way)) for way in (pairs, rest)]
        for shift, pair in suspected.items():
            counted, uncounted = (way["shifts"][shift] if shift else _without_shifts(way) for way in ways)
            entries[shift][LOOK_ALIKES] = {
                "images": int(_is_look_alike(pair).sum()),
                "counted": _with_lower_gain(pair) is pair,
                "with": counted,
                "without": None if rest[shift] is pair else uncounted,
            }
    return tree, ranges


def _without_shifts(tree: Json) -> Json:
    return {key: figures for key, figures in tree.items() if key != "shifts"}


def difference_outline(figures: Iterable[Figure]) -> Json:
    tree: Json = {}
    for metric in (figure for figure in figures if isinstance(figure, Metric)):
        width = metric.unit.span.high - metric.unit.span.low
        merge_at(tree, metric.path[:-1], {metric.name: Range(-width, width).with_interval()})
    return tree


def mismatches(first: NamedAudit, last: NamedAudit) -> Iterator[str]:
    """Warnings of what the two audits did not do alike."""
    for audit, other in ((first, last), (last, first)):
        own, theirs = audit.record, other.record
        shared = {signature(probe, theirs.scope()) for probe in _comparable_probes(theirs, own).values()}
        lone = [spec for spec, probe in own.used_probes.items() if signature(probe, own.scope()) not in shared]
        lone += [name for name in own.shifts if name not in theirs.shifts]
        lone += [f"the group {name}" for name in own.main.groups if name not in theirs.main.groups]
        if lone:
            yield f"Only {audit.name} has {some(lone)}, so there is no difference for that."
    for shift in (name for name in last.sets if name in first.sets):
        if (common := len(_paired(first, last, shift)[0])) < max(len(first.sets[shift]), len(last.sets[shift])):
            where = f" on the shift {shift}" if shift else ""
            yield f"The differences{where} count only the {common:,} images that neither audit left out."
    if len(thresholds := {audit.record.threshold or 0.5 for audit in (first, last)}) > 1:
        yield f"The audits have different thresholds ({some(sorted(thresholds))}), which alone moves their accuracies."
