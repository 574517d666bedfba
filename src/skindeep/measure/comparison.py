"""Paired differences between audits of the same images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from skindeep.core.errors import require
from skindeep.measure.observations import MAIN, Predictions
from skindeep.measure.probes import parse_probes
from skindeep.measure.statistics import gap_difference, paired
from skindeep.measure.summary import gap_series

Path = tuple[str, ...]


@dataclass(frozen=True)
class Audited:
    name: str
    summary: dict[str, Any]
    sets: Mapping[str, Predictions]

    def spelling_of(self, entry: dict[str, Any]) -> str | None:
        """How this audit names the probe with the same kind and resolved settings as `entry`."""
        same = (
            spec
            for spec, own in self.summary["probes"].items()
            if all(own[k] == entry[k] for k in ("kind", "settings"))
        )
        return next(same, None)


def _aligned(first: Audited, last: Audited, shift: str) -> np.ndarray:
    """For each of `last`'s rows, the row of the same image in `first`."""
    (first_order, first_keys), (last_order, last_keys) = (audit.sets[shift].pairing_order() for audit in (first, last))
    require(
        first_keys == last_keys,
        f"{first.name} and {last.name} are audits of different images or labels"
        + (f" in the shift {shift!r}" if shift else "")
        + f" ({len(first_keys):,} and {len(last_keys):,} images, {len(set(first_keys) & set(last_keys)):,} in common). "
        "Audit both on the same DATA, with the same --limit and --seed.",
    )
    rows = np.empty_like(first_order)
    rows[last_order] = first_order
    return rows


def difference_series(first: Audited, last: Audited) -> dict[Path, np.ndarray]:
    """Last minus first for each image, at the last audit's paths, for the figures that both have."""
    series: dict[Path, np.ndarray] = {}
    rows = {shift: _aligned(first, last, shift) for shift in last.sets if shift in first.sets}
    for shift, aligned in rows.items():
        path: Path = ("clean", "accuracy") if shift == MAIN else ("shifts", shift, "accuracy")
        series[path] = last.sets[shift].correct() - first.sets[shift].correct()[aligned]
    for spec, probe in parse_probes(last.summary["probes"]).items():
        if (other := first.spelling_of(last.summary["probes"][spec])) is not None:
            earlier = probe.series(first.sets[MAIN], other).values()
            for (path, after), before in zip(probe.series(last.sets[MAIN], spec).items(), earlier, strict=True):
                series[path] = after - before[rows[MAIN]]
    return series


def differences(first: Audited, last: Audited) -> dict[str, Any]:
    tree: dict[str, Any] = {
        "clean": {},
        "probes": {},
        "gap": _gap(first, last),
        "reliance": {},
        "shifts": {},
        "per_class": {},
    }
    series = difference_series(first, last)
    for label, rows in last.sets[MAIN].classes():
        series["per_class", label, "accuracy"] = series["clean", "accuracy"][rows]
    for path, values in series.items():
        node = tree
        for key in path[:-1]:
            node = node.setdefault(key, {})
        # A drop and a pull are differences already, so theirs span twice the range.
        node[path[-1]] = paired(values, bound=2 if path[-1] in ("drop", "pull") else 1).as_difference()
    return tree | {"reliance": tree["reliance"] or None}


def _gap(first: Audited, last: Audited) -> dict[str, Any] | None:
    """Null unless both gaps span the same filters."""
    before, after = (gap_series(audit.sets[MAIN], parse_probes(audit.summary["probes"])) for audit in (first, last))
    shared = all(
        other.spelling_of(entry) is not None
        for audit, other in ((first, last), (last, first))
        for entry in audit.summary["probes"].values()
        if entry["kind"] in ("radial", "random")
    )
    if before is None or after is None or not shared:
        return None
    return gap_difference(before[:, _aligned(first, last, MAIN)], after).as_difference()
