"""Sensor noise and JPEG compression."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import to_device
from skindeep.data.compression import compressed
from skindeep.measure.metrics import Shape
from skindeep.measure.probes.alteration import Alter, Alteration
from skindeep.transforms.gray import alike_where_gray


@dataclass(frozen=True)
class Noise(Alteration):
    std: float = 0.06
    meaning = "sensor noise added"
    keeps_gray = True

    def __post_init__(self) -> None:
        require(0 <= self.std <= 1, f"std applies to pixels in [0, 1]; found {self.std}.")

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        def add_noise(images: Tensor, keys: np.ndarray) -> Tensor:
            noise = np.stack([np.random.default_rng(key).standard_normal(shape, np.float32) for key in keys])
            return (images + self.std * alike_where_gray(images, to_device(torch.from_numpy(noise), device))).clamp(
                0, 1
            )

        return add_noise


@dataclass(frozen=True)
class Jpeg(Alteration):
    quality: int = 40
    meaning = "JPEG compression"
    resembles = frozenset({"jpeg"})

    def __post_init__(self) -> None:
        require(1 <= self.quality <= 100, f"quality must lie between 1 and 100, found {self.quality}.")

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        return lambda images, _: compressed(images, [self.quality] * len(images))
