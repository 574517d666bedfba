"""Fitting a model's head to the classes of its training data."""

from collections.abc import Sequence
from contextlib import suppress

import torch

from skindeep.core.errors import InputError, require, some
from skindeep.core.hardware import derive_seed, seeded
from skindeep.core.messages import warn
from skindeep.data.matching import classes_of, match_labels, name_key
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.models.load import require_single_label


def assign_labels(classifier: Classifier, store: Store) -> Classifier:
    require_single_label(classifier)
    images = store.readers[0].images
    match = match_labels(store.labels, images.source.order, classifier.classes, classifier.outputs, images.name)
    store.truth = torch.tensor([match.outputs[label] for label in store.labels], device=store.device)
    return classifier.replacing(classes=None if match.classes is None else list(match.classes), task="single-label")


def adapt_head(classifier: Classifier, store: Store, named_by_user: bool, seed: int) -> tuple[Classifier, list[str]]:
    """Keep a trained head that knows all the labels, or else give the model a new one. Returns warnings."""
    order = store.readers[0].images.source.order
    require(
        len(set(store.labels)) > 1, f"Training needs at least two classes, and the data has only {store.labels[0]!r}."
    )
    classes, warnings = classes_of(store.labels, order), list(classifier.warnings)
    had_names = classifier.trained and not classifier.headless and classifier.classes is not None
    if named_by_user or (had_names and _knows(classifier, classes, store, order)):
        classes = classifier.classes or classes
    elif len({name_key(name) for name in classes}) < len(classes):
        warnings.append(warn(f"Some classes differ only in case or spacing, and are trained apart: {some(classes)}."))

    renamed = had_names and classes != classifier.classes
    if len(classes) != classifier.outputs or renamed or classifier.headless:
        with seeded(derive_seed(seed, "head"), store.device):
            classifier = classifier.with_new_head(classes)
        if renamed:
            warn(f"The data's classes are not the model's, so it gets a new head for: {some(classes)}.")
    classifier = assign_labels(classifier.replacing(classes=classes), store)
    if named_by_user and (unseen := set(range(len(classes))) - set(store.truth.tolist())):
        warnings.append(
            warn(f"--classes names some with no training image: {some(classes[i] for i in sorted(unseen))}.")
        )
    return classifier, warnings


def _knows(classifier: Classifier, classes: list[str], store: Store, order: Sequence[str] | None) -> bool:
    with suppress(InputError):
        match = match_labels(store.labels, order, classifier.classes, classifier.outputs, "")
        # Digits 0 to 9 are not ImageNet's first ten classes.
        return match.by == "name" or len(classes) == classifier.outputs
    return False
