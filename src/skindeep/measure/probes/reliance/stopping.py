"""Ending a cue's trials once it is plain that the rest of the sample would raise no flag. See docs/shortcuts.md."""

import math

import numpy as np

from skindeep.measure.bench import Bench
from skindeep.measure.probes.reliance.cues import Kind
from skindeep.measure.probes.reliance.pairs import BY_CLASS, pull_of
from skindeep.measure.sample import Trial
from skindeep.measure.statistics import Paired, Z, agresti_min

_GROWTH = 1.4  # of the images, from one look to the next
_FEWEST_OF_A_CLASS = 2


def rules_out_flag(so_far: np.ndarray, total: int, threshold: float) -> bool:
    """Whether so low a start has at most about a 2.5% chance, if all `total` images are just enough for a flag.

    Subjects are left aside, since they only make a flag harder to reach.
    """
    count, pulls = len(so_far), np.arange(total + 1) / total
    squares = np.minimum(1, pulls + 2 * (so_far < 0).mean())
    flagging = agresti_min(pulls, squares, total)[0] > threshold
    if not flagging.any():
        return True
    pull, square = pulls[flagging][0], squares[flagging][0]
    # The start is a draw from the whole without replacement.
    spread = math.sqrt((square - pull**2) * (total - count) / (total - 1) / count)
    return bool(so_far.mean() + 0.5 / count < pull - Z * spread)


def record_until_clear(bench: Bench, kind: Kind, condition: str, trials: tuple[Trial, ...], first: int) -> int:
    """Returns on how many images, from the start, the pull over all classes was measured."""
    seen, total, done = bench.seen, len(trials[0].positions), 0
    while True:
        more = np.arange(done, min(total, max(first, math.ceil(_GROWTH * done))))
        for trial in trials:
            bench.extend(trial.of(more))
        if (done := done + len(more)) == total:
            return done
        if _is_clear(pull_of(seen, condition).stopped(), total, kind, seen.subjects):
            seen.stopped.add((condition, None))
            _settle_classes(bench, kind, condition, trials, done)
            return done


def _is_clear(so_far: Paired, total: int, kind: Kind, subjects: np.ndarray) -> bool:
    is_low = so_far.values.mean() <= kind.threshold and so_far.interval(subjects)[1] <= kind.class_threshold
    return bool(is_low) and rules_out_flag(so_far.values, total, kind.threshold)


def _settle_classes(bench: Bench, kind: Kind, condition: str, trials: tuple[Trial, ...], done: int) -> None:
    """A class's further images get conditions of their own, since they would weigh too much in the overall pull."""
    seen, truth = bench.seen, bench.sample.truth[trials[0].positions]
    left = {label: done + np.flatnonzero(truth[done:] == seen.truth[rows[0]]) for label, rows in seen.classes.items()}
    while left := {label: rest for label, rest in left.items() if len(rest)}:
        more = []
        for label, rest in left.items():
            count = len(so_far := pull_of(seen, condition, label).values)
            if count >= _FEWEST_OF_A_CLASS and rules_out_flag(so_far, count + len(rest), kind.class_threshold):
                seen.stopped.add((condition, int(truth[rest[0]])))
                left[label] = rest[:0]
            else:
                taken, left[label] = np.split(rest, [max(_FEWEST_OF_A_CLASS, count // 4)])
                more += taken.tolist()
        for trial in trials if more else ():
            bench.extend(trial.of(np.array(more))._replace(condition=f"{trial.condition}/{BY_CLASS}"))
