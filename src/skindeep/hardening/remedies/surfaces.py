"""Random surfaces and a drawn look, for a site of which no unlabelled images are at hand."""

import time

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from skindeep.hardening.features import home_sample, images_of, in_row_order, sample_of, teacher_features
from skindeep.hardening.prepare import Case
from skindeep.hardening.remedies.cure import is_strong_shortcut
from skindeep.hardening.treatment import Remedy, Risk, Treatment
from skindeep.learn.methods.base import Context, Method
from skindeep.learn.methods.skindeep import Skindeep, restyled
from skindeep.learn.voting import Voter
from skindeep.measure.observations import MAIN, rows_by_value
from skindeep.models.teacher import Teacher
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import Trial

_WEIGHT = 0.5  # small, since nothing says that the site differs in this way
_COLLAPSE, _BACKED = 0.5, 0.05  # shares of the score by which surfaces may lose their trial
_SHOWN, _SHAPE_TELLS = 96, 0.4  # images; and a share of the way from chance to 100%


class _Restyled(Method):
    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        model, images = context.classifier, context.classifier.denormalize(inputs)
        return model.normalize(restyled(model, 1, images, images, context.draws).clamp(0, 1))


def _applies(case: Case, so_far: Treatment) -> bool:
    """Surfaces take views from the cure of a strong shortcut, which needs them all."""
    is_busy = any(map(is_strong_shortcut, so_far.treated))
    return case.unlabelled is None and not is_busy and case.may_change(Skindeep().perturbs())


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    check = next((one for one in so_far.trials if one.stage == "check"), None)
    if not _applies(case, so_far) or (check and not check.chosen):
        return None
    # A short trial shows what surfaces cost, but not yet what they gain. So only a collapse ends them if nothing but
    # the teacher can tell, or if they are a small network's only remedy, with the control to fall back on.
    is_trusted = (check and not case.site) if case.is_careful else not so_far.treated
    leeway = _COLLAPSE if is_trusted else _BACKED if check else 0.0
    # For a pretrained model, the method includes TrivialAugment. A small one gets three views that must agree.
    risk = Risk("surfaces", _Restyled(), _WEIGHT, leeway)
    return so_far.because("Images get random surfaces.", augmentation=("skindeep", Skindeep()), risk=risk)


def _check(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    """Whether the teacher still tells the classes under other surfaces. If not, color and texture are the evidence."""
    if not (isinstance(teacher := case.teacher, Teacher) and _applies(case, so_far)):
        return None
    started, home = time.perf_counter(), home_sample(case)
    asked = sample_of(case.exam.selections[MAIN].sampled, _SHOWN, case)
    features = in_row_order(torch.cat([*map(teacher.embed, images_of(asked, case, _Restyled()))]), asked)
    targets = one_hot(home.truth.cpu(), case.student.outputs).float()
    scores = Voter.as_it_is(teacher_features(teacher, home), features).scores(targets, torch.arange(0), targets[:0])
    right = (scores.argmax(1) == asked.truth.cpu()).numpy()
    recalls = [right[rows].mean() for rows in rows_by_value(asked.truth.cpu().numpy())]
    accuracy = float(sum(recalls) / len(recalls))
    score = max(0, (case.classes * accuracy - 1) / (case.classes - 1))
    verdict = "shape tells the class" if score >= _SHAPE_TELLS else "surfaces may be the evidence"
    evidence = f"Under random surfaces, the teacher gets {accuracy:.0%} right, so {verdict}."
    trial = Trial(
        name=CHECK.name,
        stage="check",
        chosen=score >= _SHAPE_TELLS,
        seconds=time.perf_counter() - started,
        score=score,
        evidence=evidence,
    )
    return so_far.because(trials=(*so_far.trials, trial))


CHECK, REMEDY = Remedy("surfaces, by the teacher", _check), Remedy("surfaces", _add)
