"""The grain swap: give an image the sharpness, noise and compression of a donor, and keep all that it shows."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from skindeep.transforms.base import in_chunks
from skindeep.transforms.color import luminance

_BLOCK = 8  # as in JPEG


def _fine_cosines(device: torch.device) -> Tensor:
    """The orthonormal DCT of a block, (61, 64), less its mean and its two slopes."""
    steps = torch.arange(_BLOCK, device=device)
    waves = F.normalize(torch.cos(math.pi / _BLOCK * steps[:, None] * (steps + 0.5)))
    return torch.kron(waves, waves)[(steps[:, None] + steps).flatten() > 1]


def swap_grain(batch: Tensor, donors: Tensor) -> Tensor:
    """Each cosine of each block of luminance keeps its sign and rank, and takes the donor's strength at that rank."""
    cosines = _fine_cosines(batch.device).to(batch.dtype)

    def swapped(images: Tensor, givers: Tensor) -> Tensor:
        own, given = (cosines @ F.unfold(luminance(x), _BLOCK, stride=_BLOCK) for x in (images, givers))
        # Rounding errors must not rank the blocks of a flat area, nor give them a sign.
        own = own.round(decimals=4)
        ranked = own.abs().argsort(dim=2, stable=True)
        strengths = torch.empty_like(own).scatter_(2, ranked, given.abs().sort(2).values)
        return images + F.fold(cosines.T @ (own.sign() * strengths - own), images.shape[2:], _BLOCK, stride=_BLOCK)

    return in_chunks(swapped, batch, donors)
