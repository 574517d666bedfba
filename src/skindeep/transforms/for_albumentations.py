"""Our transforms inside Albumentations' `Compose`."""

import os
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from skindeep.transforms.image_transform import ImageTransform
from skindeep.transforms.samples import unmovable

os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or its import asks PyPI for the latest version
from albumentations import DualTransform


class AlbumentationsAdapter(DualTransform):
    """Images and masks are arrays of (H, W) or (H, W, C)."""

    def __init__(self, transform: ImageTransform) -> None:
        super().__init__(p=transform.p)
        self.transform = transform

    def get_params(self) -> dict[str, Any]:
        return {"seed": int(self.random_generator.integers(1 << 63))}

    def apply(self, img: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return _like(self.transform.seeded(params["seed"])(tv_tensors.Image(_channels_first(img))), img)

    def apply_to_mask(self, mask: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        if not self.transform.warp:
            return mask
        transform, masks = self.transform.seeded(params["seed"]), _channels_first(mask)
        return _like(transform.transform(tv_tensors.Mask(masks), transform.make_params([masks])), mask)

    def apply_to_bboxes(self, bboxes: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        if self.transform.warp and len(bboxes):
            raise unmovable("boxes or key points")
        return bboxes

    def apply_to_keypoints(self, keypoints: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return self.apply_to_bboxes(keypoints)


def _channels_first(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.atleast_3d(array).copy()).movedim(2, 0)


def _like(tensor: torch.Tensor, array: np.ndarray) -> np.ndarray:
    return tensor.movedim(0, 2).numpy().reshape(array.shape)
