"""Whether a cure did better than its control, on evidence that it did not train on, and which model to ship."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.measure.comparison import Change, NamedAudit, changes
from skindeep.measure.statistics import Paired, mean_of_independent


class Loss(NamedTuple):
    """A class, a group's value or the worst group, on which the cured model is clearly worse."""

    than: str
    shift: str
    name: str
    earlier: float | None
    now: float | None
    difference: Estimate


@dataclass(frozen=True)
class Verdict:
    kind: Literal["shifts", "probes"]
    names: list[str]
    over_control: Estimate
    over_before: Estimate
    control_over_before: Estimate
    losses: list[Loss]

    @property
    def beat_control(self) -> bool:
        return self.over_control.sign > 0

    @property
    def recommended(self) -> Literal["after", "control", "before"]:
        if self.beat_control and self.over_before.sign >= 0:
            return "after"
        return "control" if self.control_over_before.sign > 0 else "before"


def judge(before: NamedAudit, control: NamedAudit, after: NamedAudit) -> Verdict:
    """By the mean gain in accuracy over the shifts or, without any, over the probes that are not `trained_on`."""
    over_control, over_before = list(changes(control, after)), list(changes(before, after))
    accuracies = [change.metric for change in over_control if change.metric.title and change.metric.name == "accuracy"]
    shifts = [metric for metric in accuracies if metric.origin == "shift"]
    evidence = shifts or [metric for metric in accuracies if metric.origin == "probe" and not metric.trained_on]
    paths = [metric.path for metric in evidence]

    def gain(found: Sequence[Change]) -> Estimate:
        chosen = [change for change in found if change.metric.path in paths]
        if shifts:
            return mean_of_independent([change.estimate() for change in chosen])
        # Probes share their images, so they are averaged within each image first.
        gains = [change.statistic.values for change in chosen if isinstance(change.statistic, Paired)]
        return Paired.of(np.mean(gains, axis=0)).estimate(chosen[0].subjects) if gains else Estimate()

    return Verdict(
        "shifts" if shifts else "probes",
        [metric.title for metric in evidence],
        gain(over_control),
        gain(over_before),
        gain(list(changes(before, control))),
        [*_losses(over_before, before, after), *_losses(over_control, control, after)],
    )


def _losses(found: Sequence[Change], first: NamedAudit, last: NamedAudit) -> Iterator[Loss]:
    for change in found:
        metric = change.metric
        if metric.population and (difference := change.estimate()).sign < 0:
            earlier, now = ((metric.read(audit.summary) or Estimate()).value for audit in (first, last))
            yield Loss(first.name, metric.shift, metric.population, earlier, now, difference)
