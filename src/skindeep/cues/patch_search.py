"""The search for the one fixed patch that pulls most. The model gives a coarse map, and the data a sharp outline."""

from itertools import product
from typing import NamedTuple

import numpy as np

from skindeep.cues.base import Tester, swap_of
from skindeep.cues.class_differences import ClassDifferences, Spot
from skindeep.transforms.regions import Box

CELLS = 6  # along each side of the map. A window is two by two, so no small mark is cut by all of them.
_LARGEST_MARK, _LARGEST_BOX = 1 / 7, 1 / 6  # of the image
_MARGIN = 1 / 20  # of the side, for the parts of a mark that all classes share
_SEARCHED, _FEWEST_TO_DECIDE = 16, 8  # images
_SCREENED, _FINALISTS, _COSTLY_SIDE = 5, 4, 128  # past that side, only the strongest windows get all searched images
_SURE = 0.95


class Candidate(NamedTuple):
    box: Box
    map: np.ndarray  # for each cell, the mean effect of the windows that hold it
    may_be_mark: bool  # or else the images show it to be a part of the object, or of a frame
    is_outlined: bool = False  # the images show a mark that ends within the box


def find_patch(tester: Tester, differences: ClassDifferences) -> Candidate:
    (height, width), searched = tester.pixels.shape[2:], np.arange(min(_SEARCHED, tester.searched))
    screened = _SCREENED if max(height, width) > _COSTLY_SIDE else _SEARCHED

    def pulls_in(box: Box, images: np.ndarray = searched) -> np.ndarray:
        """On the label's probability, which tells more from few images."""
        swap = swap_of(box.mask(height, width))
        scores, pulls = tester.ask(swap, images).label_score, np.zeros(len(images))
        # Where the model stays sure with another class's part, its own class's has nothing to add.
        unsure = np.flatnonzero(scores < _SURE)
        pulls[unsure] = tester.ask(swap, images[unsure], same_class=True).label_score - scores[unsure]
        return pulls

    windows = [_window(row, column, height, width) for row, column in product(range(CELLS - 1), repeat=2)]
    screens = {box: pulls_in(box, searched[:screened]) for box in dict.fromkeys(windows)}
    finalists = sorted(screens, key=lambda box: -screens[box].mean())[:_FINALISTS]
    screens |= {box: np.append(screens[box], pulls_in(box, searched[screened:])) for box in finalists}
    pulls = {box: float(screen.mean()) for box, screen in screens.items()}
    best, pull_map = max(finalists, key=pulls.__getitem__), _map([pulls[box] for box in windows])

    near = list(differences.spots(best))
    spots = [*near, *differences.spots(Box(0, 0, height, width))]
    # Digits and faces differ by class in fixed places too, so in the middle that alone is not enough.
    spots = [spot for spot in spots if spot.is_imprinted or not _is_central(spot.box, height, width)]
    marks = _joined(spots, _LARGEST_MARK * height * width)
    if not any(_overlap(best, mark.box) for mark in marks) and (decisive := _decisive_box(tester, searched, best)):
        return Candidate(decisive, pull_map, True)
    if not marks:
        return Candidate(best, pull_map, not near and not _is_central(best, height, width))
    strengths = {_with_margin(mark.box, height, width): mark.strength for mark in marks}
    own = {box: max(0.0, float(pulls_in(box).mean())) if len(strengths) > 1 else 0.0 for box in strengths}
    # A mark on a rare class may be on none of the few searched images, so a clear one counts even without pull.
    benefit = 0.2 * max(pulls[best], *own.values(), 1e-9)
    return Candidate(max(own, key=lambda box: (own[box] + benefit) * strengths[box]), pull_map, True, True)


def _decisive_box(tester: Tester, images: np.ndarray, window: Box) -> Box | None:
    """A mark that is very faint, or lies on an object, has no outline in the data. It shows if it alone decides."""
    size = np.array(tester.pixels.shape[2:])

    def decides(box: Box) -> bool:
        swap = swap_of(box.mask(*size))
        same, other = (tester.ask(swap, images, same_class).right.mean() for same_class in (True, False))
        return bool(same - other > 0.9)

    def square(center: np.ndarray, side: float) -> Box:
        corner = np.round(center - side / 2 * size)
        return Box(*np.concatenate([corner, corner + np.floor(side * size)]).astype(int).tolist()).grown(
            0, *size.tolist()
        )

    if len(images) < _FEWEST_TO_DECIDE or not decides(window):
        return None
    centers = [np.add(window[:2], window[2:]) / 2 + size / 12 * step for step in product((-1, 0, 1), repeat=2)]
    deciding = [center for center in centers if decides(square(center, 1 / 4))]
    return square(np.mean(deciding, 0), _LARGEST_BOX**0.5) if deciding else None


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
