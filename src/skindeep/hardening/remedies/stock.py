"""Stock augmentation: crops or shifts, TrivialAugment, and turns where the images have no upright."""

from dataclasses import replace

from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.learn.methods.trivialaugment import TrivialAugment
from skindeep.learn.orientation import has_no_upright
from skindeep.learn.settings import count_weights
from skindeep.results.comparison import NamedAudit

_HIGHEST_RATE = 3e-3


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment:
    model = case.student
    settings: dict[str, object] = {}
    if case.is_careful:
        settings |= {"careful": True, "crop": 0.5, "fit_head": False}
    else:  # a small network must relearn its features to drop a shortcut, at a rate that would wreck a large one
        rate = min(_HIGHEST_RATE, max(1, count_weights(model)) ** -0.5)
        settings |= {"lr": float(f"{rate:.1g}"), "shift": min(model.preprocess.size) // 16}
    if case.may_change((stock := TrivialAugment()).perturbs()):
        reason = "Classes are drawn evenly, and images get TrivialAugment."
        found = so_far.because(reason, settings=settings, augmentation=("trivialaugment", stock))
    else:
        reason = "TrivialAugment would change a cue that you keep, so images only get other light."
        found = so_far.because(reason, settings=settings, cure=replace(so_far.cure, general=("light",)))
    if case.is_careful and "turn" not in case.settings and has_no_upright(model, case.training, case.exam.seed):
        return found.because(
            "Turning an image seldom changes the answer, so images are turned.", settings={"turn": True}
        )
    return found


REMEDY = Remedy("stock augmentation", _add)
