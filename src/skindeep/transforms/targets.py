"""Moving what comes with an image, such as its mask, as the image moved."""

import numpy as np
from PIL import Image
from torch import Tensor
from torch.utils._pytree import tree_map

from skindeep.transforms.geometry import Warp


def warp_targets(targets: tuple[object, ...], warp: Warp, is_batch: bool) -> tuple[object, ...]:
    """Masks follow the warp, and labels pass. Anything else that is tied to positions is refused."""
    count, height, width = warp.y.shape

    def moved(target: object) -> object:
        if isinstance(target, Image.Image):
            raise _refusal("a PIL image")
        if not isinstance(target, Tensor | np.ndarray):
            return target
        if type(target) not in (Tensor, np.ndarray):
            from torchvision import tv_tensors  # slow to import, and plain labels do not need it

            if isinstance(target, tv_tensors.Mask):
                masks = target.as_subclass(Tensor) if is_batch else target.as_subclass(Tensor)[None]
                if masks.ndim < 3 or (len(masks), *masks.shape[-2:]) != (count, height, width):
                    wanted = f"({f'{count}, ' if is_batch else ''}..., {height}, {width})"
                    raise ValueError(f"Expected a mask of the shape {wanted}, found {tuple(target.shape)}.")
                return tv_tensors.Mask(warp.of_masks(masks).view(target.shape))
            if isinstance(target, tv_tensors.TVTensor):
                raise _refusal(type(target).__name__)
        # A label has at most one axis for each image.
        if target.ndim > 1 + is_batch:
            raise _refusal(f"an array of the shape {tuple(target.shape)}")
        return target

    return tuple(tree_map(moved, target) for target in targets)


def _refusal(found: str) -> TypeError:
    return TypeError(
        f"The warp moves, mirrors and mixes images, and cannot do the same to {found}. "
        "Give warp=False, or pass a mask as torchvision's tv_tensors.Mask."
    )
