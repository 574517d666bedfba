"""From the slices of the audited images to a group of the training images, as if a column had named it."""

import numpy as np

from skindeep.measure.groups import LEAST_IMAGES
from skindeep.measure.slices import PENALTY, spread_of

_ROUNDS = 10
_CLEAR_ODDS = 9


def inferred_group(features: np.ndarray, classes: np.ndarray, resemblances: dict[int, np.ndarray]) -> np.ndarray:
    """Which images go against the bias behind the slices. `resemblances` has each image's to the slice of a class.

    Bright cats fail because dogs are bright. So the group is the images, of any class, whose resemblance to the slices
    points clearly to the wrong side. A slice has few images, so its trait is learned again from all of these: within
    the classes, or the class itself would stand in for it. If the other classes lack the trait, the group is the
    images like the slice.
    """
    scaled = features / spread_of(features)
    within = _within(scaled, classes)
    solver = np.linalg.solve(within.T @ within + PENALTY * np.eye(within.shape[1]), within.T)
    leverage = (within * solver.T).sum(1)

    def against(is_own: np.ndarray) -> np.ndarray:
        odds = _log_odds(np.stack([*resemblances.values()], 1), is_own)
        for _ in range(_ROUNDS):
            sides = _within((odds < 0).astype(float), classes)
            weights = solver @ sides
            # Each image is judged without its own side, or the rounds would only repeat their first guess.
            trait = scaled @ weights - (sides - within @ weights) * leverage / (1 - leverage)
            odds = _log_odds(trait[:, None], is_own)
        return np.where(is_own, -odds, odds) > np.log(_CLEAR_ODDS)

    def group(is_own: np.ndarray, resemblance: np.ndarray) -> np.ndarray:
        is_shared = not is_own.all() and resemblance[~is_own].mean() > resemblance[is_own].mean()
        if is_shared and (found := against(is_own))[is_own].sum() >= LEAST_IMAGES:
            return found
        return is_own & (resemblance > 0)

    return np.any([group(classes == own, resemblance) for own, resemblance in resemblances.items()], 0)


def _within(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    kinds, places = np.unique(classes, return_inverse=True)
    return values - np.stack([values[classes == kind].mean(0) for kind in kinds])[places]


def _log_odds(traits: np.ndarray, is_own: np.ndarray) -> np.ndarray:
    """For the class, by linear discriminant analysis with equal priors."""
    sides = traits[is_own], traits[~is_own]
    covariance = np.atleast_2d(sum(np.cov(side.T, bias=True) for side in sides) / 2)
    own, others = (side.mean(0) for side in sides)
    return (traits - (own + others) / 2) @ np.linalg.pinv(covariance) @ (own - others)
