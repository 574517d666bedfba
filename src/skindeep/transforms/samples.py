"""The parts of a sample: which of them a transform takes, and their way to floats and back."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision import tv_tensors

_MOST_COLORS = 4  # the channels of an ordinary picture
_MOST_BANDS = 16  # of a multispectral one
_SHORTEST_SIDE = 8  # an axis this long is more likely one of space than of channels


def is_image(part: object) -> bool:
    if isinstance(part, tv_tensors.TVTensor):
        return isinstance(part, tv_tensors.Image | tv_tensors.Video)
    return isinstance(part, Tensor | Image.Image)


def shape_of(image: Tensor | Image.Image) -> tuple[int, ...]:
    """For a video, that of a frame."""
    if isinstance(image, Image.Image):
        return len(image.getbands()), image.height, image.width
    return tuple(image.shape[:-4] + image.shape[-3:] if isinstance(image, tv_tensors.Video) else image.shape)


def check_image(name: str, image: Tensor | Image.Image, dims: int) -> None:
    """Refuse whatever would leave an axis or a range to a guess."""
    if isinstance(image, Image.Image):
        if image.mode not in ("L", "RGB") or dims != 2:
            raise TypeError(
                f"{name} takes PIL images of the modes L and RGB, with dims=2; found {image.mode}. "
                "Convert a picture with .convert('RGB'), and wrap a mask in torchvision's tv_tensors.Mask."
            )
        return
    if not image.is_floating_point() and image.dtype != torch.uint8:
        raise TypeError(
            f"{name} expects floats or uint8, found {image.dtype}. Scale the image to floats. If this is a label or "
            "a mask, put the image first, or wrap that in torchvision's tv_tensors.Image."
        )
    shape = shape_of(image)
    axes = "C, H, W" if dims == 2 else "C, D, H, W"
    expected = f"{name} expects the shape ({axes}) or (N, {axes}), found {shape}."
    if len(shape) not in (dims + 1, dims + 2):
        raise ValueError(expected + " For volumes, RandConv and GIN take dims=3." * (len(shape) > dims + 2))
    if min(shape[-dims - 1], shape[-2]) >= _SHORTEST_SIDE and shape[-1] <= _MOST_COLORS:
        raise ValueError(f"{expected} Its channels seem to come last: move them with .movedim(-1, {-dims - 1}).")
    if dims == 2 and _may_be_a_volume(image):
        raise ValueError(
            f"{expected} If that is a volume, give RandConv or GIN dims=3. "
            f"If it is a batch with {shape[1]} channels, wrap it in torchvision's tv_tensors.Image."
        )


def _may_be_a_volume(image: Tensor) -> bool:
    if image.ndim != 4 or isinstance(image, tv_tensors.TVTensor):
        return False
    first, second = image.shape[:2]
    if hasattr(image, "is_batch"):  # MONAI's MetaTensor
        return not image.is_batch
    return (first == 1 and second >= _SHORTEST_SIDE) or (first <= _MOST_COLORS and second > _MOST_BANDS)


def check_lone_bands(name: str, parts: list[Any]) -> None:
    """torchvision takes every PIL image for a picture, though a gray one after another kind is mostly a mask."""
    pictures = [part for part in parts if isinstance(part, Image.Image) or getattr(part, "ndim", 0) > 2]
    is_gray = [isinstance(part, Image.Image) and part.mode == "L" for part in pictures]
    if any(is_gray) and not is_gray[0]:
        raise TypeError(
            f"{name} would repaint the gray PIL image that comes with the picture. Wrap it in torchvision's "
            "tv_tensors.Mask if it is a mask, and convert it with tv_tensors.Image if not."
        )


def check_movable(target: object, image_shape: tuple[int, ...]) -> None:
    """Under a warp, masks follow and labels pass. Anything else that is tied to positions is refused."""
    batch, size = image_shape[:-3], image_shape[-2:]
    if isinstance(target, tv_tensors.Mask):
        shape = tuple(target.shape)
        if len(shape) < len(batch) + 2 or shape[: len(batch)] + shape[-2:] != batch + size:
            raise ValueError(
                f"Expected a mask of the shape ({', '.join(map(str, (*batch, '...', *size)))}), found {shape}."
            )
    elif isinstance(target, tv_tensors.TVTensor):
        raise unmovable(type(target).__name__)
    elif isinstance(target, Tensor | np.ndarray) and target.ndim > 1 + len(batch):  # a label has one axis at most
        raise unmovable(f"an array of the shape {tuple(target.shape)}")


def unmovable(found: str) -> TypeError:
    return TypeError(
        f"The warp moves, mirrors and mixes images, and cannot do the same to {found}. "
        "Give warp=False, or pass a mask as torchvision's tv_tensors.Mask (for MONAI, in mask_keys)."
    )


def to_floats(batch: Tensor) -> Tensor:
    """Bytes go to [-1, 1]. torch.fft refuses half precision, and sums of many small terms need float32 as well."""
    return (
        batch / 127.5 - 1 if batch.dtype == torch.uint8 else batch.to(torch.promote_types(batch.dtype, torch.float32))
    )


def to_bytes(batch: Tensor, squeezes: bool) -> Tensor:
    """From [-1, 1]. An image that has left that range is squeezed into it, or else clipped."""
    if squeezes:
        axes = tuple(range(1, batch.ndim))
        low, high = batch.amin(axes, keepdim=True).clamp(max=-1), batch.amax(axes, keepdim=True).clamp(min=1)
        batch = 2 * (batch - low) / (high - low) - 1
    return ((batch + 1) * 127.5).round().clamp(0, 255).byte()
