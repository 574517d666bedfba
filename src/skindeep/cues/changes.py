"""The kinds of change that a method trains on. A probe that resembles one is no independent test of that method."""

POINTWISE_CUES = frozenset({"color"})  # what a change to each pixel by itself perturbs
FILTER_CUES = POINTWISE_CUES | {"texture", "spectrum", "low-pass"}  # what a random linear filter perturbs
LIGHTNESS_CUES = POINTWISE_CUES | {"tone"}
