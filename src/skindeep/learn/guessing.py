"""Guessing the classes of unlabelled images from their features, and from those of labelled ones."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from skindeep.learn.head import logistic_regression

_NEIGHBORS, _REFINEMENTS = 10, 2
_SHARPNESS = 2.0  # the spread of the scores; a head's own confidence means little after a shift
_ROWS_AT_ONCE = 1024


def centered(features: Tensor) -> Tensor:
    """Directions from the set's own mean, which removes what all images of one place share."""
    return normalize(features - features.mean(0))


def guess_classes(labelled: Tensor, labels: Tensor, unlabelled: Tensor, outputs: int) -> Tensor:
    """A row of probabilities for each unlabelled image. Both sets of features are `centered`."""
    present, places = labels.unique(return_inverse=True)
    zeros = labelled.new_zeros(len(present), labelled.shape[1])
    weight, _ = logistic_regression(labelled, places, zeros, zeros[:, 0])
    nearest = nearest_rows(unlabelled, len(present))

    def answers_from(scores: Tensor) -> Tensor:
        own = (scores * _SHARPNESS / scores.std().clamp(min=1e-12)).softmax(1)
        return (own + own[nearest].mean(1)) / 2

    answers = by_head = answers_from(unlabelled @ weight.T)
    for _ in range(_REFINEMENTS):  # by the likeness to each class's center among the unlabelled images themselves
        centers = normalize(normalize(answers.square(), p=1).T @ unlabelled)
        answers = (by_head + answers_from(unlabelled @ centers.T)) / 2
    return answers.new_zeros(len(answers), outputs).index_copy_(1, present, answers)


def nearest_rows(features: Tensor, classes: int) -> Tensor:
    """For each image, itself and those most like it: no more than half of an average class."""
    count = max(1, min(_NEIGHBORS, len(features) // (2 * classes)))
    return torch.cat([(part @ features.T).topk(count).indices for part in features.split(_ROWS_AT_ONCE)])
