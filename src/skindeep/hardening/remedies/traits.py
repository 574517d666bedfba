"""Giving the site's images home's colors. It does for any model a part of what new statistics do for BatchNorm."""

import numpy as np
from torch import Tensor

from skindeep.causes import TRAITS
from skindeep.causes.trait import Change
from skindeep.data.reader import to_float
from skindeep.learn.store import Store

_FITTED_ON = 64  # images of each set


def home_colors(site: Store, home: Store) -> Change:
    """It changes nothing in gray images."""

    def some(store: Store) -> Tensor:
        rows = np.random.default_rng(0).permutation(len(store))[:_FITTED_ON]
        return to_float(next(store.fetch([rows]))[0]).cpu()

    correction = next(TRAITS["color"].corrections(some(site), some(home)), None)
    return correction.change if correction else lambda images: images
