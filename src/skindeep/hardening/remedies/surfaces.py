"""Random surfaces and a drawn look, for a site of which no images are at hand."""

from dataclasses import replace

from torch import Tensor

from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Risk, Treatment
from skindeep.learn.methods.base import Context, Method
from skindeep.learn.methods.skindeep import Skindeep, restyled
from skindeep.results.comparison import NamedAudit

_WEIGHT = 0.3  # small, since nothing says that the site differs in this way


class _Restyled(Method):
    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        model, images = context.classifier, context.classifier.denormalize(inputs)
        return model.normalize(restyled(model, 1, images, images, context.draws).clamp(0, 1))


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    if case.unlabelled is not None or not case.may_change(Skindeep().perturbs()):
        return None
    found = so_far.because(
        "Some images get a random surface or a drawn look.", risk=Risk("surfaces", _Restyled(), _WEIGHT)
    )
    if case.is_careful:  # there the method includes TrivialAugment, and has one view
        return replace(found, augmentation=("skindeep", Skindeep()))
    return replace(found, cure=replace(found.cure, general=(*found.cure.general, "resurface")))


REMEDY = Remedy("surfaces", _add)
