"""Accuracy against the cut-off of the low-pass filter."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from skindeep.measure.observations import Predictions
from skindeep.measure.probes.base import Held, SampleProbe, Shape, Trial, accuracy_and_drop, accuracy_series, altered
from skindeep.measure.statistics import evaluated, proportion
from skindeep.transforms.fourier import apply_mask, radial_mask

CUTOFFS = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2)


@dataclass(frozen=True)
class Sweep(SampleProbe):
    resembles = frozenset({"low-pass"})

    def trials(self, held: Held, spec: str) -> list[Trial]:
        height, width = held.pixels.shape[2:]
        masks = {cutoff: radial_mask(height, width, frequency=cutoff).to(held.device) for cutoff in CUTOFFS}
        return [
            altered(held, f"{spec}/f={f}", partial(apply_mask, masks=mask), shown=False) for f, mask in masks.items()
        ]

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        series: dict[tuple[str, ...], np.ndarray] = {}
        for cutoff in CUTOFFS:
            series |= accuracy_series(predictions, f"{spec}/f={cutoff}", "probes", spec, "cutoffs", str(cutoff))
        return series

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        correct = {str(cutoff): predictions.correct(f"{spec}/f={cutoff}") for cutoff in CUTOFFS}
        clean = predictions.correct() + 0 * correct[str(CUTOFFS[0])]
        cutoffs = {cutoff: accuracy_and_drop(series, clean) for cutoff, series in correct.items()}
        return {"images": evaluated(clean), "clean": proportion(clean).named("accuracy"), "cutoffs": cutoffs}
