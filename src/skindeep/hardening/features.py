"""What the model and the teacher see in the images of a store. All results are on the CPU."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skindeep.causes.trait import Change
from skindeep.core.errors import RunError
from skindeep.core.messages import each_warning_once
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader, to_float
from skindeep.hardening.prepare import Case
from skindeep.learn.adaptation import assign_labels
from skindeep.learn.head import features_and_logits
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.models.runtime import quick_precision, running
from skindeep.models.teacher import Teacher

_FOR_A_HEAD, _OF_EACH_CLASS = 400, 10  # images


def sample_of(images: ImageSet, count: int, case: Case) -> Store:
    """With its labels, and with each class and group present."""
    with each_warning_once(never=[""]):  # the audit and the fine-tuning give them
        sample = images.limited(count, case.exam.seed, case.exam.columns.groups)
        store = Store([sample], case.student.preprocess, case.exam.device)
    assign_labels(case.student, store)
    return store


def home_sample(case: Case) -> Store:
    """Enough training images to fit a head on."""
    return sample_of(case.training, max(_FOR_A_HEAD, _OF_EACH_CLASS * case.classes), case)


def model_features(model: Classifier, store: Store, precision: str, change: Change | None = None) -> Tensor:
    batches = store.fetch(np.array_split(np.arange(len(store)), 1 + len(store) // 32))
    with running(store.device, quick_precision(precision, store.device)):
        images = (change(to_float(pixels)) if change else to_float(pixels) for pixels, _, _ in batches)
        seen = [features_and_logits(model.eval(), model.normalize(part))[0] for part in images]
    if not (features := torch.cat(seen).float().cpu()).isfinite().all():
        raise RunError(f"{model.name} gives non-finite features. Try --precision fp32.")
    return features


def teacher_features(teacher: Teacher, store: Store) -> Tensor:
    """It reads the images anew, whole and at its own size, which is the view that it remembers from other steps."""
    seen = []
    for first in store.readers:
        reader = Reader(replace(first.images, rows=np.array(first.rows)), teacher.classifier.preprocess.uncropped())
        with each_warning_once(never=[""]):
            seen += [teacher.embed(batch.pixels) for batch in reader.batches(64, "Asking the teacher")]
        if reader.skipped:
            raise RunError(f"{reader.skipped[0]['path']} became unreadable during the run. Restore it, and resume.")
    return torch.cat(seen)
