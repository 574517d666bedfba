"""Choosing a cure from an audit's findings."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from skindeep.measure.probes.reliance import SWAPS

CUES = tuple(SWAPS)
FINE_TUNING = {"batch_size": 64, "lr": 3e-4, "shift": 2}
STEPS = 1000
# A gap between the clean and the filtered images from which a model counts as sensitive to the spectrum.
_GAP = 0.05


class Prescription(NamedTuple):
    method: str
    reasons: list[str]


def prescribe(audit: Mapping[str, Any], keep: Collection[str]) -> Prescription:
    """Swap each flagged cue that is not kept. With none, fall back on the mildest change that `keep` allows."""
    reasons = {}
    for cue, found in audit["reliance"].items():
        if cue not in keep and found["flagged"]:
            pull = f"{cue.capitalize()} pulls by {100 * found['pull']:.0f} points"
            reasons[cue] = f"{pull}, so each training image gets the {cue} of another."
    if not reasons and "texture" not in keep:
        finding = f"Fourier filters cost {100 * audit['gap']:.0f} points" if audit["gap"] >= _GAP else ""
        start = " and ".join(filter(None, ["No cue that may be changed is flagged", finding]))
        reasons["spectrum"] = f"{start}, so the model learns to ignore changes in fine detail."
    if not reasons:
        reasons["color"] = "No cue that may be changed is flagged, so color, the only one left, is swapped."
    switches = (f"{key}={str(key in reasons).lower()}" for key in (*CUES, "spectrum"))
    return Prescription("cure:" + ",".join(switches), list(reasons.values()))
