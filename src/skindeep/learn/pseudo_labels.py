"""Pseudo-labels for unlabelled images: a product of estimates, each a row of probabilities for every image."""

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


def by_scores(scores: Tensor, nearest: Tensor) -> Tensor:
    """Averaged with those of the `nearest` images."""
    scores = scores - scores.mean(1, keepdim=True)
    own = (scores * _SHARPNESS / scores.std().clamp(min=1e-12)).softmax(1)
    return (own + own[nearest].mean(1)) / 2


def by_features(labelled: Tensor, places: Tensor, unlabelled: Tensor, nearest: Tensor) -> Tensor:
    """Both sets of features are `centered`, and `places` number the classes without a gap."""
    zeros = labelled.new_zeros(int(places.max()) + 1, labelled.shape[1])
    weight, _ = logistic_regression(labelled, places, zeros, zeros[:, 0])
    answers = by_head = by_scores(unlabelled @ weight.T, nearest)
    for _ in range(_REFINEMENTS):  # by the likeness to each class's center among the unlabelled images themselves
        centers = normalize(normalize(answers.square(), p=1).T @ unlabelled)
        answers = (by_head + by_scores(unlabelled @ centers.T, nearest)) / 2
    return answers


def pseudo_labels(
    labels: Tensor, logits: Tensor, features: tuple[Tensor, Tensor], teachers: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """`logits` are the model's for the unlabelled images. Each pair of features is labelled, then unlabelled.

    The model's answers suffer from the shift, and centered features from uneven classes, so both have a say.
    """
    present, places = labels.unique(return_inverse=True)
    nearest = nearest_rows(features[1], len(present))
    answers = by_scores(logits[:, present], nearest) * by_features(features[0], places, features[1], nearest)
    if teachers is not None:
        answers = answers.sqrt() * by_features(
            teachers[0], places, teachers[1], nearest_rows(teachers[1], len(present))
        )
    return torch.zeros_like(logits).index_copy_(1, present, answers / answers.sum(1, keepdim=True))


def nearest_rows(features: Tensor, classes: int) -> Tensor:
    """For each image, itself and those most like it: no more than half of an average class."""
    count = max(1, min(_NEIGHBORS, len(features) // (2 * classes)))
    return torch.cat([(part @ features.T).topk(count).indices for part in features.split(_ROWS_AT_ONCE)])
