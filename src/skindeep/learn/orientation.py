"""Whether turning and mirroring an image keeps its class, going by a model that has learned the task."""

import numpy as np
import torch

from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import rows_by_value
from skindeep.models.classifier import Classifier

_IMAGES, _FEWEST_OF_A_CLASS = 240, 5
# A class that a turn makes into another keeps next to no answers. One that is told by its shadows keeps a fifth.
_KEPT_OVERALL, _KEPT_IN_EACH_CLASS = 0.7, 0.1
# How often two unrelated images may get the same answer. A choice among a few classes proves nothing: a cat upside
# down is still no dog.
_MOST_CHANCE = 1 / 8


def has_no_upright(classifier: Classifier, images: ImageSet, seed: int) -> bool:
    """True for many kinds of leaves or cells, seen from above. False wherever the answers leave a doubt."""
    predictor, answers = Predictor(classifier), []
    for batch in Reader(images.limited(_IMAGES, seed), classifier.preprocess).batches(predictor.batch_size, "Turning"):
        plain = predictor.prepare(batch.pixels)
        views = [plain, plain.flip(-1), plain.flip(-2), *([plain.mT] if plain.shape[-2] == plain.shape[-1] else [])]
        answers.append(torch.stack([predictor(view) for view in views]).cpu().numpy())
    first, *turned = np.concatenate(answers, 1)
    kept = np.stack(turned) == first
    answered = rows_by_value(first)
    chance = sum((len(rows) / len(first)) ** 2 for rows in answered)
    classes = [rows for rows in answered if len(rows) >= _FEWEST_OF_A_CLASS]
    # Among a thousand classes none has enough images.
    if chance > _MOST_CHANCE or len(classes) < 2 or kept.mean(1).min() < _KEPT_OVERALL:
        return False
    return all(kept[:, rows].mean(1).min() >= _KEPT_IN_EACH_CLASS for rows in classes)
