"""What a study looks at while a run trains: validation under the run's own method, and the test curves."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from skindeep.copies import match_hashes
from skindeep.core.folders import Json
from skindeep.core.hardware import autocast, derive_seed
from skindeep.data.imageset import ImageSet
from skindeep.learn.adaptation import assign_labels
from skindeep.learn.methods.base import Context
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.ranks import Ranks
from skindeep.learn.store import Store
from skindeep.learn.validation import Change, EvaluationSet
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.alteration import Alteration
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

# A method may draw once for a whole batch, so small ones give the many draws that a fair mean needs.
_IMAGES_PER_DRAW = 32


def through(recipe: Recipe) -> Change:
    """Augments images with the same draws each time."""

    def augmented(classifier: Classifier, images: Tensor, rows: np.ndarray) -> Tensor:
        device, views = images.device, []
        generator = torch.Generator(device).manual_seed(derive_seed("validation", int(rows[0])))
        for inputs in classifier.normalize(images).split(_IMAGES_PER_DRAW):
            context = Context(classifier, Draws(len(inputs), device, generator), autocast(device, "fp32"))
            views.append(recipe.augment(inputs, context))
        return classifier.denormalize(torch.cat(views))

    return augmented


def accuracy(model: Classifier, store: Store, change: Change | None = None, counted: np.ndarray | None = None) -> float:
    return EvaluationSet(store, change, held_out=counted).scores(assign_labels(model, store), Ranks())["val_accuracy"]


@dataclass
class Curves:
    """Watches the accuracy on a test set under each probe. Nothing acts on it."""

    images: ImageSet
    probes: tuple[str, ...]
    whole_set: bool  # or only the images that the model was not trained on
    _store: Store | None = field(default=None, init=False)

    def __call__(self, model: Classifier) -> Json:
        self._store = store = self._store or Store([self.images], model.preprocess, model.mean.device)
        counted = None if self.whole_set else ~match_hashes(store.signatures, model.training_hashes).equal
        return {"test_accuracy": {spec: accuracy(model, store, _under(spec, store), counted) for spec in self.probes}}


def _under(spec: str, store: Store) -> Change | None:
    if spec == CLEAN:
        return None
    probe = parse_probes(spec)[spec]
    assert isinstance(probe, Alteration)
    alter, digests = probe.prepare(store.preprocess.shape, store.device), np.array(store.digests)
    return lambda _, images, rows: alter(images, digests[rows])
