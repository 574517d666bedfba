"""The search for the one fixed patch that pulls most. The model gives a coarse map, and the data a sharp outline."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from skindeep.measure.bench import Bench
from skindeep.measure.probes.reliance.marks import Differences, Spot
from skindeep.measure.probes.reliance.pairs import Pairs, soft_pulls, turns_nearly_all
from skindeep.transforms.regions import Box, swap_region

CELLS = 6  # along each side of the map. A window is two by two, so no small mark is cut by all of them.
_LARGEST_MARK, _LARGEST_BOX = 1 / 7, 1 / 6  # of the image
_MARGIN = 1 / 20  # of the side, for the parts of a mark that all classes share
_FEWEST_TO_DECIDE = 8
_FINALISTS = 4
_SURROUNDINGS = 1.5  # times the box's area


class Patch(NamedTuple):
    box: Box
    map: np.ndarray  # for each cell, the mean pull of the windows that hold it
    may_be_mark: bool  # or else the images show it to be a part of the object, or of a frame
    is_outlined: bool = False  # the images show a mark that ends within the box


def find_patch(bench: Bench, searched: Pairs, pairs: Pairs, screened: int) -> Patch:
    """Asks the model about `searched` alone, so that the other pairs can measure the patch without bias.

    All windows get the first `screened` of those, and the strongest few the rest.
    """
    height, width = pairs.size

    def pulls_in(box: Box, some: Pairs = searched) -> np.ndarray:
        return soft_pulls(bench, some, partial(swap_region, region=box.mask(height, width)))

    windows = [_window(row, column, height, width) for row, column in product(range(CELLS - 1), repeat=2)]
    screens = {box: pulls_in(box, searched[:screened]) for box in dict.fromkeys(windows)}
    finalists = sorted(screens, key=lambda box: -screens[box].mean())[:_FINALISTS]
    screens |= {box: np.append(screens[box], pulls_in(box, searched[screened:])) for box in finalists}
    pulls = {box: float(screen.mean()) for box, screen in screens.items()}
    best, pull_map = max(finalists, key=pulls.__getitem__), _map([pulls[box] for box in windows])

    differences = Differences.among(pairs)
    near = list(differences.spots(best))
    spots = [*near, *differences.spots(Box(0, 0, height, width))]
    # Digits and faces differ by class in fixed places too, so in the middle that alone is not enough.
    spots = [spot for spot in spots if spot.is_imprinted or not _is_central(spot.box, height, width)]
    marks = _joined(spots, _LARGEST_MARK * height * width)
    if not any(_overlap(best, mark.box) for mark in marks) and (decisive := _decisive_box(bench, searched, best)):
        return Patch(decisive, pull_map, True)
    if not marks:
        return Patch(best, pull_map, not near and not _is_central(best, height, width))
    strengths = {_with_margin(mark.box, height, width): mark.strength for mark in marks}
    own = {box: max(0.0, float(pulls_in(box).mean())) if len(strengths) > 1 else 0.0 for box in strengths}
    # A mark on a rare class may be on none of the few searched images, so a clear one counts even without pull.
    benefit = 0.2 * max(pulls[best], *own.values(), 1e-9)
    return Patch(max(own, key=lambda box: (own[box] + benefit) * strengths[box]), pull_map, True, True)


def _decisive_box(bench: Bench, pairs: Pairs, window: Box) -> Box | None:
    """A mark that is very faint, or lies on an object, has no outline in the data. It shows if it alone decides."""
    height, width = pairs.size

    def decides(box: Box) -> bool:
        return turns_nearly_all(bench, pairs, partial(swap_region, region=box.mask(height, width)))

    def square(center: np.ndarray, side: float) -> Box:
        corner, sides = np.round(center - side / 2 * np.array(pairs.size)), np.floor(side * np.array(pairs.size))
        return Box(*np.concatenate([corner, corner + sides]).astype(int).tolist()).grown(0, height, width)

    if len(pairs) < _FEWEST_TO_DECIDE or not decides(window):
        return None
    middle, steps = np.add(window[:2], window[2:]) / 2, product((-1, 0, 1), repeat=2)
    centers = [middle + np.multiply(step, pairs.size) / 12 for step in steps]
    deciding = [center for center in centers if decides(square(center, 1 / 4))]
    return square(np.mean(deciding, 0), _LARGEST_BOX**0.5) if deciding else None


def surroundings(box: Box, height: int, width: int) -> Tensor:
    wider = (box.grown(margin, height, width) for margin in range(1, max(height, width)))
    outer = next((other for other in wider if other.area >= (1 + _SURROUNDINGS) * box.area), Box(0, 0, height, width))
    return outer.mask(height, width) & ~box.mask(height, width)


def _window(row: int, column: int, height: int, width: int) -> Box:
    top, left = row * height // CELLS, column * width // CELLS
    return Box(top, left, max(top + 1, (row + 2) * height // CELLS), max(left + 1, (column + 2) * width // CELLS))


def _overlap(a: Box, b: Box) -> bool:
    return max(a.top, b.top) < min(a.bottom, b.bottom) and max(a.left, b.left) < min(a.right, b.right)


def _is_central(box: Box, height: int, width: int) -> bool:
    return max(abs((box.top + box.bottom) / height - 1), abs((box.left + box.right) / width - 1)) < 2 / 3


def _map(pulls: list[float]) -> np.ndarray:
    padded = np.pad(np.reshape(pulls, (CELLS - 1, CELLS - 1)), 1, "edge")
    return (padded[1:, 1:] + padded[1:, :-1] + padded[:-1, 1:] + padded[:-1, :-1]) / 4


def _joined(spots: list[Spot], largest: float) -> list[Spot]:
    """The small spots. Those that overlap become one, as long as that stays small."""
    marks: list[Spot] = []
    for spot in sorted(spots, key=lambda spot: -spot.strength):
        for index, mark in enumerate(marks):
            low, high = np.minimum(mark.box, spot.box).tolist(), np.maximum(mark.box, spot.box).tolist()
            if _overlap(mark.box, spot.box) and (both := Box(*low[:2], *high[2:])).area <= largest:
                marks[index] = mark._replace(box=both)
                break
        else:
            marks += [spot] if spot.box.area <= largest else []
    return marks


def _with_margin(box: Box, height: int, width: int) -> Box:
    wider = (box.grown(margin, height, width) for margin in range(round(_MARGIN * min(height, width)), 0, -1))
    return next((other for other in wider if other.area <= _LARGEST_BOX * height * width), box)
