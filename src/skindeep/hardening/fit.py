"""Fine-tuning with the chosen remedies, on the control's budget."""

from dataclasses import replace
from functools import partial

from skindeep.hardening.choose import Choice
from skindeep.hardening.prepare import Case
from skindeep.hardening.remedies.average import averages
from skindeep.learn.ranks import Ranks
from skindeep.models.classifier import Classifier
from skindeep.workflows import train
from skindeep.workflows.train import TrainResult

# An average must win by this share of the score. Less may be noise, and it gives up gains that no image here shows.
_MARGIN = 0.04


def fit(case: Case, choice: Choice) -> TrainResult:
    margin = 0.0 if choice.is_stock else _MARGIN
    # With labels alone, no image would show what going back to the start loses at the site.
    start = None if case.site and not case.unlabelled else case.student

    def best_average(tuned: Classifier) -> Classifier:
        best = None
        for name, model in averages(tuned, choice.control.model, start):
            trial = choice.log.measured(name, "average", partial(choice.yardstick, model))
            merit = (trial.score or 0) * (1 + margin * (model is tuned))
            if best is None or merit > best[0]:
                best = merit, trial, model
        assert best is not None
        choice.log.note(best[1].replacing(chosen=True))
        return best[2]

    plan = replace(choice.treatment.plan(case), teacher=case.guide, finish=best_average)
    return train.fit(plan, case.output, case.folder, case.exam.device, Ranks())
