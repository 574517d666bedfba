"""Choosing a cure from an audit's findings."""

from collections.abc import Collection
from typing import NamedTuple

from torch import nn

from skindeep.core.folders import Json
from skindeep.measure.probes.reliance import SWAPS

CUES = tuple(SWAPS)
STEPS = 1500
# From this pull on, the cue does most of the model's work. Below it, the cue is one piece of evidence among others.
_DOMINANT = 0.35
_HIGHEST_RATE = 3e-3


class Prescription(NamedTuple):
    method: str
    reasons: list[str]
    gentle: bool


def fine_tuning(model: nn.Module, side: int, gentle: bool) -> dict[str, float]:
    """A small network must relearn its features to drop a shortcut, at a rate that would wreck a large one."""
    size = sum(weight.numel() for weight in model.parameters())
    rate = min(_HIGHEST_RATE, max(1, size) ** -0.5) / (2 if gentle else 1)
    settings = {"batch_size": 64, "lr": float(f"{rate:.1g}"), "shift": side // (8 if gentle else 16)}
    # Going part of the way back wins back clean accuracy, but would bring a strong shortcut back too.
    return settings | {"keep_start": 0.3} if gentle else settings


def prescribe(audit: Json, keep: Collection[str]) -> Prescription:
    """Treat each flagged cue that is not kept. With none, fall back on the mildest change that `keep` allows."""
    curable = {cue: found for cue, found in audit["reliance"].items() if cue in CUES and cue not in keep}
    pulls = {cue: found["pull"] for cue, found in curable.items() if found["flagged"]}
    treated = list(pulls) or ["color" if "texture" in keep else "texture"]
    gentle = max(pulls.values(), default=0) < _DOMINANT
    reasons = [f"{cue.capitalize()} pulls by {100 * pull:.0f} points." for cue, pull in pulls.items()]
    cues = " and ".join(treated)
    treatment = (
        f"So the model learns to give one answer for an image and for a copy with other {cues}."
        if gentle
        else f"So each training image gets the {cues} of another."
    )
    switches = {cue: cue in treated for cue in CUES} | {"gentle": gentle}
    method = "cure:" + ",".join(f"{key}={str(value).lower()}" for key, value in switches.items())
    return Prescription(method, [*(reasons or ["No cue that may be changed is flagged."]), treatment], gentle)
