"""Near-copies: images that differ only by resizing or compression, found by their coarsest waves."""

import numpy as np
from scipy.spatial import KDTree

from skindeep.cues.views import SIDE

# Distances are shares of the picture's contrast.
ALWAYS_BELOW = 0.03
NEVER_ABOVE = 0.3
STANDS_OUT = 0.25  # between those two, a copy has at most this share of the median distance to the neighbors
NEIGHBORS = 12
_WAVES, _SEARCHED, _BATCH = 12, 16, 1024

_COSINES = np.cos(np.pi * np.outer(np.arange(_WAVES + 1), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32) / SIDE
_RADII = np.hypot(*np.indices((_WAVES + 1, _WAVES + 1))).ravel().astype(np.float32)
_ORDER = np.argsort(_RADII, kind="stable")[1 : (_RADII <= _WAVES).sum()]
_BLURS = np.exp(-np.outer([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12], (_RADII[_ORDER] / 20) ** 2)).astype(np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_COLORS = 12  # the mean of each channel in each quarter


def signatures(thumbnails: np.ndarray) -> np.ndarray:
    """A row of 268 bytes for each thumbnail: its colors, then the waves of its brightness from coarse to fine."""
    pixels = thumbnails.astype(np.float32)
    halves = np.eye(2, dtype=np.float32).repeat(SIDE // 2, 1) * 2 / SIDE
    colors = halves @ (halves @ pixels.reshape(-1, SIDE, SIDE * 3)).reshape(-1, 2, SIDE, 3)
    waves = (_COSINES @ (pixels @ _LUMA) @ _COSINES.T).reshape(len(pixels), -1)[:, _ORDER]
    return np.hstack([colors.reshape(-1, _COLORS), waves * np.sqrt(_RADII[_ORDER])]).astype(np.float16)


def _directions(waves: np.ndarray) -> np.ndarray:
    return waves / np.maximum(np.linalg.norm(waves, axis=-1, keepdims=True), 0.05)


def _search_keys(rows: np.ndarray) -> np.ndarray:
    colors = rows[:, :_COLORS].astype(np.float32).reshape(-1, 4, 3).mean(1)
    return np.hstack([_directions(rows[:, _COLORS : _COLORS + _SEARCHED].astype(np.float32)), colors / 255])


def _distances(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Once the sharper image is blurred to fit, as resizing would blur it. Also whether the colors agree."""
    one, other = (rows[..., _COLORS:].astype(np.float32) for rows in (first, second))
    color_gap = np.abs(first[..., :_COLORS].astype(np.float32) - second[..., :_COLORS]).max(-1)
    colors_agree = color_gap <= 3 + 0.1 * np.linalg.norm(one, axis=-1)
    one, other = _directions(one), _directions(other)
    products = (one * other) @ _BLURS.T
    squares = [waves**2 @ _BLURS.T**2 for waves in (one, other)]
    fit = np.maximum(*(products * np.sqrt(each[..., :1] / np.maximum(each, 1e-9)) for each in squares)).max(-1)
    return np.sqrt(np.maximum(squares[0][..., 0] + squares[1][..., 0] - 2 * fit, 0)), colors_agree


class CopyIndex:
    """A k-d tree, searched approximately, proposes neighbors. So time grows about linearly with the images."""

    def __init__(self, known: np.ndarray) -> None:
        # Equal rows would crowd out the other neighbors, and slow the tree.
        rows = np.ascontiguousarray(known).view(f"V{known.shape[1] * known.itemsize}").ravel()
        self._first = np.unique(rows, return_index=True)[1]
        self._known = known
        # A copy is found for certain if it is this much nearer than the rest. It grows to keep a search's cost level.
        self._slack = max(2, (len(self._first) / 1000) ** (1 / 3))
        self._tree = KDTree(_search_keys(known[self._first, : _COLORS + _SEARCHED]))

    def pairs(self, asked: np.ndarray) -> np.ndarray:
        """Rows of (index in `asked`, index of a known near-copy). The nearest copy of an image comes first."""
        found = []
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            ranks = range(1, min(NEIGHBORS, len(self._first)) + 1)
            neighbors = self._first[self._tree.query(_search_keys(batch), ranks, eps=self._slack)[1]]
            distances, colors_agree = _distances(batch[:, None], self._known[neighbors])
            usual = np.median(distances, 1, keepdims=True)
            rows, columns = np.nonzero(
                colors_agree & (distances <= (STANDS_OUT * usual).clip(ALWAYS_BELOW, NEVER_ABOVE))
            )
            order = np.lexsort((distances[rows, columns], rows))
            found.append(np.stack([start + rows, neighbors[rows, columns]], 1)[order])
        return np.concatenate(found)
