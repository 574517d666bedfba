"""Choosing a cure from an audit's findings."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from skindeep.core.errors import require
from skindeep.measure.probes.reliance import SWAPS

CUES = tuple(SWAPS)
FINE_TUNING = {"batch_size": 64, "lr": 3e-4, "shift": 2}


class Prescription(NamedTuple):
    method: str
    reasons: list[str]


def prescribe(audit: Mapping[str, Any], keep: Collection[str]) -> Prescription:
    require(set(keep) != set(CUES), "x")
    return Prescription("cure", [])
