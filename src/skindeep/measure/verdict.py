"""Whether a cure did better than its control, on evidence that it did not train on."""

import math
from typing import Any

import numpy as np

from skindeep.measure.comparison import Audited, difference_series
from skindeep.measure.statistics import Estimate, paired


def judge(control: Audited, cured: Audited) -> dict[str, Any]:
    """The mean gain in accuracy over the shifts or, without any, over the probes that are not `trained_on`."""
    series = difference_series(control, cured)
    if shifts := list(cured.summary["shifts"]):
        gain = _mean_of_independent([paired(series["shifts", name, "accuracy"]) for name in shifts])
        return {"kind": "shifts", "names": shifts, "difference": gain.as_difference()}
    probes = [
        spec for spec, entry in cured.summary["probes"].items() if "accuracy" in entry and not entry["trained_on"]
    ]
    # Probes share their images, so they are averaged within each image first.
    gain = paired(np.mean([series["probes", spec, "accuracy"] for spec in probes], axis=0))
    return {"kind": "probes", "names": probes, "difference": gain.as_difference()}


def _mean_of_independent(estimates: list[Estimate]) -> Estimate:
    values, lows, highs = np.array([[estimate.value, *(estimate.interval or ())] for estimate in estimates]).T
    mean, count = float(values.mean()), len(estimates)
    return Estimate(mean, [mean - math.hypot(*(values - lows)) / count, mean + math.hypot(*(highs - values)) / count])
