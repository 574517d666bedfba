"""Small learners that give every class the same weight, and their balanced accuracy beside chance."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skindeep.core.estimate import Estimate
from skindeep.cues.features import Feature
from skindeep.measure.statistics import Average, Share

_LANDMARKS = 256
RIDGE = RidgeClassifier(alpha=0.1, class_weight="balanced")
# For one column of text: the class that has the largest share of its images at each value.
LOOK_UP = make_pipeline(OneHotEncoder(handle_unknown="ignore"), MultinomialNB(alpha=1e-6, fit_prior=False))


class KernelMap:
    """To a space in which a linear learner does as well as one with a Gaussian kernel. It sees no label."""

    def __init__(self, known: list[Feature]) -> None:
        self._known = known
        features = self._encoded(known)
        distinct, width = np.unique(features, axis=0), 2 * features.var(0).sum() or 1
        self._map = Nystroem(gamma=1 / width, n_components=min(_LANDMARKS, len(distinct)), random_state=0).fit(distinct)

    def __call__(self, features: list[Feature]) -> np.ndarray:
        return self._map.transform(self._encoded(features))

    def _encoded(self, features: list[Feature]) -> np.ndarray:
        pairs = zip(features, self._known, strict=True)
        return np.stack([column for feature, known in pairs for column in feature.encoded(known)], 1, dtype=float)


def cross_validate(learner: BaseEstimator, inputs: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each image's class, as predicted from the other folds; -1 where its fold is -1."""
    predicted, used = np.full(len(classes), -1), folds >= 0
    predicted[used] = cross_val_predict(learner, inputs[used], classes[used], cv=PredefinedSplit(folds[used]))
    return predicted


@dataclass(frozen=True)
class Accuracy:
    balanced: Estimate
    recalls: dict[int, float]

    @classmethod
    def of(cls, predicted: np.ndarray, classes: np.ndarray, units: np.ndarray) -> "Accuracy":
        """Over the images that have a prediction."""
        right, classes, units = (values[predicted >= 0] for values in (predicted == classes, classes, units))
        members = {number: np.flatnonzero(classes == number) for number in np.unique(classes).tolist()}
        average = Average({number: Share.of(right[rows], rows) for number, rows in members.items()})
        recalls = {number: float(right[rows].mean()) for number, rows in members.items()}
        return cls(average.estimate(np.unique(units, return_inverse=True)[1]), recalls)

    @property
    def above_chance(self) -> Estimate:
        """As a share of the way from chance to 100%."""
        count = len(self.recalls)
        return Estimate(*(((figure or 0) * count - 1) / (count - 1) for figure in self.balanced))

    def at(self, above_chance: float) -> float:
        return (1 + above_chance * (len(self.recalls) - 1)) / len(self.recalls)
