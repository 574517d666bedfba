"""Sensor noise and JPEG compression. No method here trains on either, so they can judge any of them."""

import io
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import to_device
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

    def __post_init__(self) -> None:
        require(1 <= self.quality <= 100, f"quality must lie between 1 and 100, found {self.quality}.")

    def prepare(self, shape: Shape, device: torch.device) -> Alter:
        def compress(pixels: np.ndarray) -> np.ndarray:
            if pixels.shape[-1] != 3 and pixels.ndim == 3:
                return np.stack([compress(plane) for plane in np.moveaxis(pixels, 2, 0)], 2)
            file = io.BytesIO()
            Image.fromarray(pixels).save(file, "JPEG", quality=self.quality)
            return np.asarray(Image.open(file))

        def recompress(images: Tensor, _: np.ndarray) -> Tensor:
            pixels = (images * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
            compressed = torch.from_numpy(np.stack([compress(image) for image in pixels]))
            return to_device(compressed, device).permute(0, 3, 1, 2) / 255

        return recompress
