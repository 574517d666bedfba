"""Random surfaces and a drawn look, for a site of which no images are at hand."""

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
    # A small network must relearn its features, which no short trial shows. If this is its only remedy, the control
    # is there to fall back on, so only a collapse ends it.
    leeway = 0.0 if case.is_careful or so_far.treated else 0.5
    # For a pretrained model, the method includes TrivialAugment. A small one gets three views that must agree.
    changes = {"augmentation": ("skindeep", Skindeep()), "risk": Risk("surfaces", _Restyled(), _WEIGHT, leeway)}
    return so_far.because("Images get random surfaces.", **changes)


REMEDY = Remedy("surfaces", _add)
