"""The backdrop of each image, as its corners show it, and the removal of an object that reaches the edge."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from skindeep.cues.views import SIDE

_SAME, _NEAR, _FAR = 12, 36, 40  # levels of 255, in the channel that differs most
_TIP = 3
_IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


class Backdrops(NamedTuple):
    colors: np.ndarray  # (images, 3)
    plain: np.ndarray  # a part of the edge has that color, and the rest is clearly something else
    visible: np.ndarray  # the same, less strictly


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    gaps = np.abs(first - second)
    return np.maximum(np.maximum(gaps[..., 0], gaps[..., 1]), gaps[..., 2])


def corners(images: np.ndarray, size: int) -> list[np.ndarray]:
    """Top left, top right, bottom left, bottom right."""
    ends = slice(size), slice(-size, None)
    return [images[:, rows, columns] for rows in ends for columns in ends]


def find_backdrops(thumbnails: np.ndarray) -> Backdrops:
    edge = np.concatenate([thumbnails[:, 0], thumbnails[:, -1], thumbnails[:, :, 0], thumbnails[:, :, -1]], 1).astype(
        np.int16
    )
    patches = np.stack(corners(thumbnails, _TIP), 1).reshape(len(edge), 4, -1, 3)
    tips = np.sort(patches, 2)[:, :, _TIP**2 // 2].astype(np.int16)
    common = np.median(tips.reshape(-1, 3), 0).round().astype(np.int16)
    # An object may cover most corners, so those that look like the whole set's backdrop win over a majority.
    like_common, agree = _distance(tips, common) <= 32, _distance(tips[:, :, None], tips[:, None]) <= 24
    majority = agree[np.arange(len(tips)), agree.sum(2).argmax(1)]
    chosen = np.where(like_common.any(1, keepdims=True), like_common, majority)
    colors = np.ma.median(np.ma.array(tips, mask=~chosen[..., None].repeat(3, 2)), 1).data.round().astype(np.int16)
    colors[(_distance(edge, common) <= 2).mean(1) >= 0.1] = common
    distances = _distance(edge, colors[:, None])
    same, near = (distances <= _SAME).mean(1), ((distances > _SAME) & (distances <= _NEAR)).mean(1)
    return Backdrops(colors, (same >= 0.1) & (near <= same / 2), same >= 0.05)


def without_objects(thumbnails: np.ndarray, backdrops: Backdrops) -> np.ndarray:
    """The backdrop's color everywhere, but for clear marks that do not touch what lies in the middle."""
    colors = backdrops.colors[:, None, None]
    distances = _distance(thumbnails.astype(np.int16), colors)
    parts, count = ndimage.label(distances > _SAME, _IN_PLANE)
    is_object = np.zeros(count + 1, bool)
    is_object[parts[:, SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]] = True
    erased = (is_object[parts] | (distances <= _FAR)) & backdrops.visible[:, None, None]
    return np.where(erased[..., None], colors.astype(np.uint8), thumbnails)
