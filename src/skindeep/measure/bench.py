"""Where a probe tries the model on the sample."""

from dataclasses import dataclass, replace

import numpy as np
from tqdm import tqdm

from skindeep.measure.gallery import Gallery
from skindeep.measure.inference import Predictor, Recorder
from skindeep.measure.observations import CLEAN, Answers, Observations
from skindeep.measure.sample import Sample, Trial


@dataclass(frozen=True)
class Bench:
    sample: Sample
    rows: np.ndarray  # of the sample, in `seen`
    seen: Observations
    predictor: Predictor
    gallery: Gallery
    bar: tqdm

    def first(self, count: int) -> "Bench":
        return replace(self, sample=self.sample.first(count), rows=self.rows[:count])

    @property
    def clean(self) -> Answers:
        """For each image of the sample."""
        found, rows = self.seen.under(CLEAN), self.rows
        assert found.score is not None and found.label_score is not None
        return Answers(rows, found.outputs[rows], found.score[rows], found.label_score[rows])

    def ask(self, trial: Trial) -> Answers:
        """For each of the trial's positions. Nothing is kept, as suits a search."""
        truth, classes = self.sample.truth[trial.positions], np.unique(self.seen.truth)
        keeps = trial.keeps_probabilities and self.seen.under(CLEAN).probabilities is not None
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
