"""A camera's signature: sharpness, noise and compression."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.cues import texture
from skindeep.cues.base import Augment, Cue, Swap
from skindeep.cues.ranks import stable_order
from skindeep.data.compression import compressed
from skindeep.transforms.base import Draws, in_chunks
from skindeep.transforms.color import luminance
from skindeep.transforms.spectrum import log_uniform

_BLOCK = 8  # as in JPEG


def _swap(images: Tensor, donors: Tensor) -> Tensor:
    """Each cosine of each block of luminance keeps its sign and rank, and takes the donor's strength there."""
    return in_chunks(_swapped, images, donors)


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """The swap, and a harsh JPEG after it. The audit marks its figure as trained on.

    Nothing restores a compressed image, and a model finds what a swap leaves of that. So the others get it too.
    """
    swapped, qualities = _swap(images, donors).clamp(0, 1), log_uniform(3, 16, draws).flatten().int()
    return compressed(swapped, qualities.tolist())


def _swapped(images: Tensor, donors: Tensor) -> Tensor:
    steps = torch.arange(_BLOCK, device=images.device, dtype=images.dtype)
    waves = F.normalize(torch.cos(math.pi / _BLOCK * steps[:, None] * (steps + 0.5)))
    # The orthonormal DCT of a block, less its mean and its two slopes.
    every = torch.kron(waves, waves)
    cosines = torch.cat([every[2:_BLOCK], every[_BLOCK + 1 :]])
    own, given = (cosines @ F.unfold(luminance(x), _BLOCK, stride=_BLOCK) for x in (images, donors))
    # Rounding errors must not rank the blocks of a flat area, nor give them a sign.
    own = own.round(decimals=4)
    rising = given.abs().gather(2, stable_order(given.abs()))
    strengths = torch.empty_like(own).scatter_(2, stable_order(own.abs()), rising)
    return images + F.fold(cosines.T @ (own.sign() * strengths - own), images.shape[2:], _BLOCK, stride=_BLOCK)


CUE = Cue(
    "grain",
    "noise and compression",
    swap=Swap(_swap, least_side=64, if_unchanged=""),  # below it, blocks hold the object's shape, and are too few
    cure=Augment(_augment, texture.FINE_DETAIL | {"grain", "jpeg"}, before_crop=True, needs_host=True),
    part_of=texture.CUE.name,
)
