"""The texture swap on a sample. An image's texture is costly, and is needed about four times: twice as a donor's."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor

from skindeep.measure.probes.reliance.pairs import Pairs
from skindeep.measure.sample import Trial
from skindeep.transforms.swap import texture_of

_MOST_KEPT, _MOST_KEPT_VALUES = 256, 1 << 25


def texture_trials(pairs: Pairs, condition: str) -> tuple[Trial, Trial]:
    """As `pairs.trials` with `swap_texture`."""
    images, kept = pairs.sample.images, dict[int, Tensor]()
    room = min(_MOST_KEPT, _MOST_KEPT_VALUES // pairs.sample.pixels.shape[1:].numel())

    def textures(positions: np.ndarray) -> Tensor:
        new = [position for position in np.unique(positions).tolist() if position not in kept]
        found = dict(zip(new, texture_of(images(np.array(new))), strict=True)) if new else {}
        kept.update((position, texture.clone()) for position, texture in islice(found.items(), room - len(kept)))
        found |= kept
        return torch.stack([found[position] for position in positions.tolist()])

    return pairs.rendered(condition, lambda own, donors: (images(own) - textures(own) + textures(donors)).clamp(0, 1))
