"""The corners and the rim of the picture: backdrops, frames, padding and tags."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from skindeep.cues.base import Augment, Cue, Scan, Seen, Swap, Tester, swap_of
from skindeep.cues.features import OPPONENTS, Quantity, color_features
from skindeep.cues.finding import Finding
from skindeep.cues.views import SIDE, ImageViews, in_chunks
from skindeep.transforms.base import Draws
from skindeep.transforms.geometry import pixel_centers, resample
from skindeep.transforms.gray import is_gray
from skindeep.transforms.regions import Box, backdrop_color, backdrop_of, depth, swap_background, widened

_CORNER, _RIM = 8, 2  # pixels of a thumbnail
_CORNERS, _EDGES = ("top left", "top right", "bottom left", "bottom right"), ("top", "bottom", "left", "right")
_SAME, _OTHER = 12, 36  # levels of 255, in the channel that differs most
_PLAIN_SETS = 0.7  # from this share of plain backdrops on, whatever else reaches the edge is the object
_RING, _NEXT_RING = 1 / 8, 0.32  # depths that enclose equal areas
_RING_LEAD = 0.25  # the share of answers that the outer ring must turn beyond the next
_LEFT_OUT = (
    "The images have plain backdrops, so whatever reaches from the middle to the edge was taken for the object and "
    "left out. A mark that touches the object was left out with it."
)
ADVICE = (
    "A model can learn the setting in place of the object. Photograph every class in the same settings, or crop "
    "away frames and tags. Test on images from another place, and run skindeep audit to see whether your model "
    "takes the cue."
)
SURROUNDINGS = frozenset({"border", "background", "patch"})  # a cure of the first two may cover all three


def _see(views: ImageViews, known: ImageViews) -> Seen:
    colors, plain = _backdrops(views)
    is_plain = (plain if known is views else _backdrops(known)[1]).mean() >= _PLAIN_SETS
    parts = zip(in_chunks(views.thumbnails), in_chunks(colors), strict=True)
    measured = [_statistics(_without_objects(*part) if is_plain else part[0]) for part in parts]
    places, grain, frame = (np.concatenate(each).round() for each in zip(*measured, strict=True))
    features = color_features(colors @ OPPONENTS, "has a {side} backdrop", "backdrop")
    features += [
        Quantity(grain, "has a {side} backdrop (noise {bound})", ("smoother", "rougher")),
        Quantity(frame, "has a {side} line along two opposite edges (a step of {bound})", ("fainter", "sharper")),
    ]
    names = [*(f"{name} corner" for name in _CORNERS), *(f"{name} edge" for name in _EDGES)]
    for values, name in zip(places.swapaxes(0, 1), names, strict=True):
        features += color_features(values[:, :3], f"has a {{side}} {name}")[: 3 if name.endswith("corner") else 1]
        features.append(Quantity(values[:, 3], f"has a {{side}} {name} (contrast {{bound}})", ("plainer", "busier")))
    return Seen(features, [_LEFT_OUT] if is_plain else [])


def _isolate(views: ImageViews) -> np.ndarray:
    quarter = SIDE // 4
    lines = np.interp(np.arange(SIDE), [0, quarter, SIDE - quarter, SIDE], [0, _CORNER, SIDE - _CORNER, SIDE])
    pictures = views.thumbnails[:, lines.astype(int)[:, None], lines.astype(int)]
    pictures[:, quarter:-quarter, quarter:-quarter] = views.thumbnails[:, ::2, ::2]
    return pictures


def _swap(images: Tensor, donors: Tensor, own: Tensor, given: Tensor, ring: float = 0.0) -> Tensor:
    """The backdrops, and all of a ring of that depth."""
    outer = depth(*images.shape[2:], device=images.device) < ring
    return torch.where(own & given | outer, donors, swap_background(images, donors, ~own, ~given))


def _examine(tester: Tester, swap: Swap) -> Finding:
    """A frame in the picture's own colors is no backdrop. It shows if it turns more answers than the next ring."""
    height, width = tester.pixels.shape[2:]
    depths, free = depth(height, width), ~(tester.spared or Box(0, 0, 0, 0)).mask(height, width)

    def turned(ring: Tensor) -> int:
        return int((~tester.ask(swap_of(ring & free), np.arange(tester.searched)).right).sum())

    lead = turned(depths < _RING) - max(3, _RING_LEAD * tester.searched)
    is_read = lead > 0 and lead > turned((depths >= _RING) & (depths < _NEXT_RING))
    return tester.measure(replace(swap, apply=partial(_swap, ring=_RING * is_read)))


def _augment(images: Tensor, donors: Tensor, draws: Draws) -> Tensor:
    """The donor or its clutter fills a ring of random width, the backdrop, and in the corners the donor's.

    Without color, a backdrop is too easily confused with a part of the object, such as a lung. So there it
    counts only in the corners.
    """
    y, x = pixel_centers(images)
    ring = torch.maximum(y.abs(), x.abs()) > 1 - draws.uniform(1, 1, 1, low=0.1, high=0.25)
    corners, has_color = torch.hypot(y, x) > 0.85, ~is_gray(images) & (images.shape[1] == 3)
    margin = max(1, min(images.shape[2:]) // 56)  # a thin line of the backdrop would still give the class away
    own = widened(backdrop_of(images), margin)
    fill = torch.where(draws.chance(0.4), donors, _clutter(donors, draws))
    return torch.where(ring | own & (corners | has_color) | backdrop_of(donors) & corners, fill, images)


def _clutter(batch: Tensor, draws: Draws) -> Tensor:
    """The middle of each image, where its object is, mirrored again and again at a random size and brightness."""
    height, width = batch.shape[2:]
    middle = batch[..., height // 4 : height - height // 4, width // 4 : width - width // 4]
    extent = draws.uniform(1, 1, low=1, high=3)
    y, x = (extent * centers + draws.uniform(1, 1, low=-2, high=2) for centers in pixel_centers(batch))
    return resample(middle, y, x, "reflection") * draws.uniform(1, 1, 1, low=0.4, high=1.2)


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(np.moveaxis(np.abs(first.astype(np.int16) - second), -1, 0).copy())


def _backdrops(views: ImageViews) -> tuple[np.ndarray, np.ndarray]:
    """Each image's backdrop color, and whether a part of its edge has that color and the rest clearly another."""
    thumbnails = views.thumbnails
    batches = (torch.tensor(chunk).permute(0, 3, 1, 2) / 255 for chunk in in_chunks(thumbnails))
    colors = (255 * torch.cat([*map(backdrop_color, batches)])).round().short().numpy()
    edges = np.concatenate([thumbnails[:, 0], thumbnails[:, -1], thumbnails[:, :, 0], thumbnails[:, :, -1]], 1)
    # Where an object covers most of the edge, the color of the whole set's backdrop is the better guess.
    common = np.median(colors, 0).astype(np.int16)
    colors[(_distance(edges, common) <= 2).mean(1) >= 0.1] = common
    distances = _distance(edges, colors[:, None])
    same, near = (distances <= _SAME).mean(1), (distances <= _OTHER).mean(1)
    return colors, (same >= 0.1) & (near <= 1.5 * same)


def _without_objects(thumbnails: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """The backdrop's color everywhere, but for clear marks that do not touch what lies in the middle."""
    distances = _distance(thumbnails, colors[:, None, None])
    parts, count = ndimage.label(distances > _SAME, np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0))))
    is_object = np.zeros(count + 1, bool)
    is_object[parts[:, SIDE // 4 : -SIDE // 4, SIDE // 4 : -SIDE // 4]] = True
    erased = is_object[parts] | (distances <= _OTHER)
    return np.where(erased[..., None], colors[:, None, None].astype(np.uint8), thumbnails)


def _corners(images: np.ndarray, size: int) -> list[np.ndarray]:
    ends = slice(size), slice(-size, None)
    return [images[:, rows, columns] for rows in ends for columns in ends]


def _statistics(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Colors and contrast of the corners and edges, the noise of the second smoothest corner, and any frame's step."""
    inner, steps = slice(_CORNER, -_CORNER), []
    sides = thumbnails[:, :, inner], thumbnails.swapaxes(1, 2)[:, :, inner]
    edges = [edge for side in sides for edge in (side[:, :_RIM], side[:, -_RIM:])]
    parts = [(part @ OPPONENTS).reshape(len(part), -1, 3) for part in _corners(thumbnails, _CORNER) + edges]
    places = np.stack([np.column_stack([part.mean(1), np.sqrt(part.var(1).sum(1))]) for part in parts], 1)
    tips = np.stack(_corners(thumbnails, 5), 1) @ OPPONENTS[:, 0]
    noise = 10 * np.sort(np.abs(np.diff(np.diff(tips, axis=2), axis=3)).mean((2, 3)), 1)[:, 1]
    for side in sides:  # the sharpest step in brightness that runs along two opposite edges, at one depth
        gray = np.stack([side[:, : _CORNER + 2, ::4], side[:, : -_CORNER - 3 : -1, ::4]]) @ OPPONENTS[:, 0]
        steps.append(np.median(np.abs(gray[:, :, 2:] - gray[:, :, :-2]), 3).min(0).max(1))
    return places, noise, np.maximum(*steps)


CUE = Cue(
    "border",
    "the border",
    Scan(_see, advice=ADVICE, isolate=_isolate, caption="examples, each inside its enlarged border"),
    Swap(_swap, find=backdrop_of, if_unchanged="these images have no backdrop or frame that differs", examine=_examine),
    Augment(_augment, SURROUNDINGS, before_crop=True),
    presumes_object=True,
    described_by=("places", "backdrops"),
)
