"""Whether a cure did better than its control, on evidence that it did not train on."""

from typing import Literal, NamedTuple

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.measure.comparison import NamedAudit, changes
from skindeep.measure.statistics import Paired, mean_of_independent


class Evidence(NamedTuple):
    kind: Literal["shifts", "probes"]
    names: list[str]
    gain: Estimate


def judge(control: NamedAudit, cured: NamedAudit) -> Evidence:
    """The mean gain in accuracy over the shifts or, without any, over the probes that are not `trained_on`."""
    found = [change for change in changes(control, cured) if change.metric.title and change.metric.name == "accuracy"]
    if shifts := [change for change in found if change.metric.origin == "shift"]:
        gain = mean_of_independent([change.estimate() for change in shifts])
        return Evidence("shifts", [change.metric.title for change in shifts], gain)
    probes = [change for change in found if change.metric.origin == "probe" and not change.metric.trained_on]
    # Probes share their images, so they are averaged within each image first.
    gains = [change.statistic.values for change in probes if isinstance(change.statistic, Paired)]
    gain = Paired.of(np.mean(gains, axis=0)).estimate(probes[0].subjects) if gains else Estimate()
    return Evidence("probes", [change.metric.title for change in probes], gain)
