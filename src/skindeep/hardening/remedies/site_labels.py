"""Training on the site's labelled images."""

import numpy as np
from torch import Tensor
from torch.nn.functional import one_hot

from skindeep.display.wording import counted
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.learn.adaptation import assign_labels
from skindeep.learn.site import SiteImages
from skindeep.learn.store import Store
from skindeep.results.comparison import NamedAudit


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    if case.site is None:
        return None
    store = Store([case.site], case.student.preprocess, case.exam.device)
    assign_labels(case.student, store)
    targets = one_hot(store.truth, case.student.outputs).float()
    site = SiteImages(store, targets, evening(targets), len(store))
    return so_far.because(f"Half of each batch is from the site, with {counted(len(store), 'label')}.", site=site)


def evening(targets: Tensor) -> np.ndarray:
    """Weights under which each class is drawn equally often. One that has less than an image is drawn less."""
    return (targets / targets.sum(0).clamp(min=1)).sum(1).double().cpu().numpy()


REMEDY = Remedy("site labels", _add)
