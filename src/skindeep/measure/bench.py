"""Where a probe tries the model on the sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from skindeep.measure.gallery import Gallery
from skindeep.measure.inference import Predictor, Recorder
from skindeep.measure.observations import CLEAN, Answers, Observations
from skindeep.measure.sample import Sample, Trial

_TRIED = 8


@dataclass(frozen=True)
class Bench:
    sample: Sample
    order: np.ndarray  # rows of `seen` in random order, those of the sample first
    seen: Observations
    predictor: Predictor
    gallery: Gallery
    bar: tqdm
    read: Callable[[np.ndarray], Sample]  # decodes the images of some ascending rows again

    @property
    def rows(self) -> np.ndarray:
        return self.order[: len(self.sample)]

    def first(self, count: int) -> "Bench":
        return replace(self, sample=self.sample.first(count))

    def quickened(self, may_round: bool = False) -> "Bench":
        tried = self.sample.images(np.arange(min(_TRIED, len(self.sample))))
        return replace(self, predictor=self.predictor.quickened(tried, may_round))

    def holding(self, groups: np.ndarray) -> Iterator[tuple["Bench", np.ndarray]]:
        """Each row of `groups` holds positions in `order` that are needed together, also past the sample.

        Yields benches that hold some of the groups, each with the columns of those as positions in its own sample.
        """
        is_held = groups.max(1) < len(self.sample)
        if is_held.any():
            yield self, groups[is_held].T
        rest, step = self.order[groups[~is_held]], max(1, len(self.sample) // groups.shape[1])
        for start in range(0, len(rest), step):
            rows, positions = np.unique(rest[start : start + step], return_inverse=True)
            yield replace(self, sample=self.read(rows), order=rows), positions.reshape(-1, groups.shape[1]).T

    @property
    def clean(self) -> Answers:
        """For each image of the sample."""
        found, rows = self.seen.under(CLEAN), self.rows
        assert found.score is not None and found.label_score is not None
        return Answers(rows, found.outputs[rows], found.score[rows], found.label_score[rows])

    def ask(self, trial: Trial) -> Answers:
        """For each of the trial's positions. Nothing is kept, as suits a search."""
        truth, classes = self.sample.truth[trial.positions], np.unique(self.seen.truth)
        keeps = trial.keeps_probabilities and self.seen.under(CLEAN).log_odds is not None
        recorder = Recorder(self.predictor, len(truth), classes if keeps else None)
        recorder.over(truth, trial.render, self.bar.update)
        return recorder.answers(self.rows[trial.positions], truth, classes)

    def extend(self, trial: Trial) -> None:
        """As `ask`, and the answers join a condition of the audit."""
        self.seen.add(trial.condition, self.ask(trial))

    def show(self, trial: Trial) -> None:
        if trial.shown:
            self.gallery.add(trial, self.sample, self.rows, self.seen)

    def record(self, trial: Trial) -> None:
        self.extend(trial)
        self.show(trial)
