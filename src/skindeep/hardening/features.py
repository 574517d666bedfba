"""Samples of the images, and what the model and the teacher see in them. Features are on the CPU."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import RunError
from skindeep.core.hardware import autocast, derive_seed
from skindeep.core.messages import each_warning_once
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader, to_float
from skindeep.hardening.prepare import Case
from skindeep.learn.adaptation import assign_labels
from skindeep.learn.head import features_and_logits
from skindeep.learn.methods.base import Context, Method
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.models.runtime import quick_precision, running
from skindeep.models.teacher import Teacher
from skindeep.transforms.base import Draws

_FOR_A_HEAD, _OF_EACH_CLASS = 400, 10  # images
_BATCH = 32


def sample_of(images: ImageSet, count: int, case: Case) -> Store:
    """With its labels, and with each class and group present."""
    with each_warning_once(never=[""]):  # the audit and the fine-tuning give them
        sample = images.limited(count, case.exam.seed, case.exam.columns.groups)
        store = Store([sample], case.student.preprocess, case.exam.device, sample.has_masks)
    assign_labels(case.student, store)
    return store


def home_sample(case: Case) -> Store:
    """Enough training images to fit a head on."""
    return sample_of(case.training, max(_FOR_A_HEAD, _OF_EACH_CLASS * case.classes), case)


def images_of(store: Store, case: Case, *changes: Method) -> Iterator[Tensor]:
    """Batches of floats in [0, 1] through those changes, with the same draws each time.

    Donors are the neighbors in a batch, so the order is by content, as `content_order` gives it.
    """
    model, device, order = case.student, store.device, content_order(store)
    generator = torch.Generator(device).manual_seed(derive_seed(case.exam.seed, "changes"))
    if any("marks" in change.regions for change in changes) and isinstance(case.teacher, Teacher):
        store.find_marks(case.teacher)
    for pixels, _, rows in store.fetch(np.array_split(order, 1 + len(order) // _BATCH)):
        inputs, draws = model.normalize(to_float(pixels)), Draws(len(pixels), device, generator)
        context = Context(
            model, draws, autocast(device, "fp32"), objects=store.masks(rows), marks=store.masks(rows, "marks")
        )
        for change in changes:
            inputs = change.augment(change.stage(inputs, lambda same: same, context), context)
        yield model.denormalize(inputs).clamp(0, 1)


def content_order(store: Store) -> np.ndarray:
    """A shuffle that does not depend on the order of the rows."""
    return np.argsort(store.digests, kind="stable")


def in_row_order(values: Tensor, store: Store) -> Tensor:
    """Of those that follow `content_order`."""
    return values[np.argsort(content_order(store))]


def model_features(model: Classifier, batches: Iterable[Tensor], precision: str) -> Tensor:
    seen = []
    for images in batches:
        with running(model.device, quick_precision(precision, model.device)):
            seen.append(features_and_logits(model.eval(), model.normalize(images))[0])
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
