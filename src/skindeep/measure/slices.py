"""Slices: groups of like images of one class on which the model fails, found with no column given."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from scipy.stats import hypergeom
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from skindeep.core.estimate import Estimate
from skindeep.cues.features import OPPONENTS
from skindeep.data.reader import to_float
from skindeep.measure.observations import Observations
from skindeep.measure.statistics import Share
from skindeep.models.teacher import Teacher
from skindeep.transforms.geometry import pixel_centers
from skindeep.transforms.gray import with_channels

FEWEST_IMAGES, _FEWEST_ERRORS, _SMALLEST = 20, 4, 5  # of a class, in a class, and of a slice
_FIRST_LOOK, _MOST_AT_FIRST, _LEAST_QUOTA = 300, 2000, 50  # images: of a set, and of each class
_FOLLOWED_TO, _MOST_FOLLOWED = 400, 2  # images, and the classes that get so many
_SAMPLED_PER_ADDED_ERROR = 4
_PROMISING, _FALSE_ALARMS, _LEAST_GAP = 0.05, 0.01, 0.15
_FOLDS, PENALTY = 5, 3.0

Pixels = Callable[[np.ndarray], Iterator[Tensor]]  # of some rows, in their order, a few at a time


class Slice(NamedTuple):
    label: str
    rows: np.ndarray  # the most typical first
    others: np.ndarray  # the class's other images that were searched
    accuracy: Estimate
    others_accuracy: Estimate
    chance: float  # of so many errors in it, if they fell at random
    features: np.ndarray  # of `rows`, and then of `others`

    def resemblance(self, features: np.ndarray) -> np.ndarray:
        """Above zero for images that are more like it than like the rest of its class, as their `appearance` shows."""
        known, spread = self.features, spread_of(self.features)
        is_inside = np.arange(len(known)) < len(self.rows)
        seen, asked = ((x - known.mean(0)) / spread for x in (known, features))
        weights, left_out = _ridge(seen @ seen.T, is_inside)
        return asked @ (seen.T @ weights) - (left_out[is_inside].mean() + left_out[~is_inside].mean()) / 2


class SliceSearch(NamedTuple):
    slices: list[Slice]
    unsearched: list[str]  # classes that have errors enough, but too few images or too many rivals


def appearance(teacher: Teacher, pixels: Tensor) -> np.ndarray:
    """The teacher's embedding, then the colors of the object and of the whole, which that mostly ignores."""
    embeddings, _, attention = teacher.look(pixels)
    small = adaptive_avg_pool2d(to_float(pixels), 12 if attention is None else attention.shape[1])
    colors, (y, x) = with_channels(small, 3).movedim(1, 3) @ torch.from_numpy(OPPONENTS), pixel_centers(small)
    weights = (-y.square() - x.square()).exp() * (1 if attention is None else attention.float())
    of_object = (colors * weights[..., None]).sum((1, 2)) / weights.sum((-2, -1))[..., None].clamp(min=1e-9)
    return torch.cat([normalize(embeddings.float()), of_object, colors.mean((1, 2))], 1).double().numpy()


def spread_of(features: np.ndarray) -> np.ndarray:
    """Divisors that make the embedding, the object's colors and the picture's colors count alike."""
    variances = features.var(0) + 1e-9
    return np.sqrt(np.concatenate([np.full(len(variances) - 6, variances[:-6].sum()), 3 * variances[-6:] + 1e-6]))


def _ridge(kernel: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For the centered values: each image's weight, and its prediction from the others."""
    target, inverse = values - values.mean(), np.linalg.inv(kernel + PENALTY * np.eye(len(kernel)))
    weights = inverse @ target
    return weights, target - weights / inverse.diagonal()


def cross_fitted(
    features: np.ndarray, label_scores: np.ndarray, wrong: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which images belong to the slice, and how far. For each, that is decided from the answers to other units alone.

    A ridge regression learns the model's doubt, which tells more than its few errors do. The slice is where that is
    highest, down to the cut that best parts the errors from the rest.
    """
    scaled = (features - features.mean(0)) / spread_of(features)
    kernel, doubt = scaled @ scaled.T, -logit(label_scores.clip(0.02, 0.98))
    folds, depth = np.unique(units, return_inverse=True)[1] % _FOLDS, np.full(len(wrong), -np.inf)
    for asked in (folds == fold for fold in np.unique(folds)):
        if (known := np.flatnonzero(~asked)).size < 2 * _SMALLEST:
            continue
        weights, left_out = _ridge(kernel[np.ix_(known, known)], doubt[known])
        depth[asked] = kernel[np.ix_(asked, known)] @ weights - _best_cut(left_out, wrong[known])
    return depth > 0, depth


def _best_cut(predicted: np.ndarray, wrong: np.ndarray) -> float:
    """By the F-score for finding the errors, in which precision counts twice. It takes at most half of the images."""
    order, sizes = np.argsort(-predicted, kind="stable"), np.arange(_SMALLEST - 1, len(wrong) // 2 + 1)
    best = sizes[(wrong[order].cumsum()[sizes - 1] / (sizes + wrong.sum() / 4)).argmax()]
    return float(predicted[order[best - 1 : best + 1]].mean())


def best_slice(seen: Observations, label: str, rows: np.ndarray, features: np.ndarray) -> Slice | None:
    right, units = seen.correct(rows=rows) > 0, seen.subjects[rows]
    inside, depth = cross_fitted(features, seen.label_score()[rows], ~right, units)
    if inside.sum() < _SMALLEST or (~inside).sum() < _SMALLEST:
        return None
    own, others = (Share.of(right[part], rows[part]) for part in (inside, ~inside))
    # Fisher's exact test, on as many images as the subjects are worth.
    worth = Share.of(right, rows).independent_images(seen.subjects) / len(rows)
    total, errors, size, found = (round(worth * n) for n in (len(rows), sum(~right), sum(inside), sum(inside & ~right)))
    ranked, chance = np.argsort(-depth, kind="stable"), float(hypergeom.sf(found - 1, total, errors, size))
    members, rest = np.split(rows[ranked], [inside.sum()])
    accuracies = own.estimate(seen.subjects), others.estimate(seen.subjects)
    return Slice(label, members, rest, *accuracies, chance, features[ranked])


def find_slices(seen: Observations, order: np.ndarray, pixels: Pixels, teacher: Teacher, sets: int) -> SliceSearch:
    """At most one in each class. `order` is a random one of the rows, and the audit searches so many `sets`.

    The teacher sees a sample of the classes that have errors, and more of a class only if that shows promise.
    """
    errors = {label: int((seen.correct(rows=rows) == 0).sum()) for label, rows in seen.classes.items()}
    failing = sorted((label for label in errors if errors[label] >= _FEWEST_ERRORS), key=lambda label: -errors[label])
    budget = min(max(_FIRST_LOOK, len(seen) // 5), _MOST_AT_FIRST)
    labels = [label for label in failing if len(seen.classes[label]) >= FEWEST_IMAGES][: 2 * budget // _LEAST_QUOTA]
    members = {label: order[seen.truth[order] == seen.truth[seen.classes[label][0]]] for label in labels}
    features: dict[int, np.ndarray] = {}

    def search(label: str, rows: np.ndarray) -> Slice | None:
        new = rows[~np.isin(rows, list(features))]
        features.update(zip(new, (one for part in pixels(new) for one in appearance(teacher, part)), strict=True))
        return best_slice(seen, label, rows, np.stack([features[row] for row in rows]))

    def promise(label: str) -> float:
        """A sample holds too few of a good model's errors, so it gets more. That would bias a reported accuracy."""
        sample, rest = np.split(members[label], [quota])
        one = search(label, np.r_[sample, rest[seen.correct(rows=rest) == 0][: quota // _SAMPLED_PER_ADDED_ERROR]])
        return one.chance if one else 1.0

    quota = max(_LEAST_QUOTA, budget // max(2, len(labels)))
    promising = sorted((chance, label) for label in labels if (chance := promise(label)) < _PROMISING)
    counts = {label: max(quota, _FOLLOWED_TO) for _, label in promising[:_MOST_FOLLOWED]}
    found = filter(None, (search(label, members[label][: counts.get(label, quota)]) for label in labels))
    slices = [
        one
        for one in found
        if one.chance < _FALSE_ALARMS / (sets * len(labels))
        and (one.accuracy.value or 0) <= (one.others_accuracy.value or 0) - _LEAST_GAP
    ]
    return SliceSearch(slices, [label for label in failing if label not in members])
