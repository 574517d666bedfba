"""Jo and Bengio's random Fourier mask. By default many masks share the images, since one alone is a lottery."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import check_seed, to_device
from skindeep.measure.metrics import Shape
from skindeep.measure.probes.alteration import Alter
from skindeep.measure.probes.filter import Filter
from skindeep.transforms.fourier import apply_mask, random_masks
from skindeep.transforms.gray import alike_where_gray

_MOST_BYTES = 2 << 30


@dataclass(frozen=True)
class Random(Filter):
    p: float = 0.1
    seed: int = 0
    masks: int = 16
    protect_mean: bool = True
    resembles = frozenset({"spectrum"})
    keeps_gray = True
    meaning = "frequencies dropped"
    mask_caption = "The first mask, with low frequencies in the center. White is kept, and a color in those channels."

    def __post_init__(self) -> None:
        require(0 <= self.p <= 1, f"p must lie between 0 and 1, found {self.p}.")
        require(1 <= self.masks <= 1024, f"masks must lie between 1 and 1024, found {self.masks}.")
        check_seed(self.seed)

    def gains(self, shape: Shape) -> Tensor:
        return next(random_masks(shape, self.p, self.seed, self.protect_mean))

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        if self.masks == 1 and not self.protect_mean:  # the paper's form, which training on filtered copies uses too
            return super().prepare(shape, device)
        modes = (shape[0], shape[1], shape[2] // 2 + 1)
        most = _MOST_BYTES // int(np.prod(modes))
        require(self.masks <= most, f"At {shape[1]}×{shape[2]} pixels, masks may be at most {most}.")
        halves = torch.empty(self.masks, *modes, dtype=torch.uint8, device=device)  # each gain is 0, 1/2 or 1
        for number, mask in enumerate(islice(random_masks(shape, self.p, self.seed, self.protect_mean), self.masks)):
            halves[number] = 2 * mask[0]

        def filtered(images: Tensor, keys: np.ndarray) -> Tensor:
            chosen = halves[to_device(torch.from_numpy(keys % self.masks), device)]
            return apply_mask(images, alike_where_gray(images, chosen) / 2)

        return filtered
