"""What to swap for the border: the backdrop, and the whole outer ring if the model reads that more than the next."""

from functools import partial

import numpy as np
from torch import Tensor

from skindeep.measure.bench import Bench
from skindeep.measure.probes.reliance.pairs import Pairs
from skindeep.measure.statistics import Paired
from skindeep.transforms.regions import depth, swap_region

_RING = 1 / 8
_NEXT_RING = 0.32  # from _RING to here is as large an area as the ring
_CLEAR_LEAD = 0.1


def ring_to_swap(bench: Bench, pairs: Pairs, spared: Tensor) -> float:
    """Its width, or 0. This finds a frame whose colors are those of the picture, which is no backdrop."""
    if not len(pairs):
        return 0
    depths, truth = depth(*pairs.size), pairs.sample.truth[pairs.positions]

    def is_right(region: Tensor) -> np.ndarray:
        return bench.ask(pairs.trials("", partial(swap_region, region=region & ~spared))[1]).outputs == truth

    def is_clear(leads: np.ndarray) -> bool:
        return (Paired.of(leads).estimate(np.arange(len(pairs))).low or 0) > _CLEAR_LEAD

    outer = is_right(depths < _RING).astype(float)
    # If the outer ring turns too few answers, the inner one need not be tried.
    is_read = is_clear(1 - outer) and is_clear(is_right((depths >= _RING) & (depths < _NEXT_RING)) - outer)
    return _RING if is_read else 0
