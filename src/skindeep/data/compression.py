"""JPEG compression, by Pillow and so on the host."""

import io
from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from skindeep.core.hardware import to_device


def compressed(batch: Tensor, qualities: Iterable[int]) -> Tensor:
    """For pixels in [0, 1], with a quality for each image."""
    pixels = (batch * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    result = torch.from_numpy(np.stack([*map(_compressed, pixels, qualities)]))
    return to_device(result, batch.device).permute(0, 3, 1, 2) / 255


def _compressed(pixels: np.ndarray, quality: int) -> np.ndarray:
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        return np.stack([_compressed(plane, quality) for plane in np.moveaxis(pixels, 2, 0)], 2)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))
