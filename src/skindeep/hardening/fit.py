"""The two fine-tunings: the control, and the chosen remedies on the same budget."""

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


def fit(case: Case, choice: Choice) -> tuple[TrainResult, TrainResult]:
    """The control's run, and the hardened model's."""
    # With a seed of its own, the control is worth averaging with even where no remedy was added.
    plan = choice.control.plan(case, seed=case.exam.seed ^ 1)
    control = train.run_plan(plan, case.folder and case.folder / "control", case.exam.device)

    margin = _MARGIN * (choice.treatment.reasons != choice.control.reasons)
    # With labels alone, no image would show what going back to the start loses at the site.
    start = None if case.site and not case.unlabelled else case.student

    def best_average(tuned: Classifier) -> Classifier:
        best = None
        for name, model in averages(tuned, control.model, start):
            trial = choice.log.measured(name, "average", partial(choice.yardstick, model))
            merit = (trial.score or 0) * (1 + margin * (model is tuned))
            if best is None or merit > best[0]:
                best = merit, trial, model
        assert best is not None
        choice.log.note(best[1].replacing(chosen=True))
        return best[2]

    plan = replace(choice.treatment.plan(case), teacher=case.guide, finish=best_average)
    return control, train.fit(plan, case.output, case.folder, case.exam.device, Ranks())
