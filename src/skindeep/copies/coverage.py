"""Mending a split in which a part lacks a class, by an integer program."""

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

_MOVABLE = 50  # of a class's units. One with more reaches every part whatever the others need
_LIMITS = {"node_limit": 200, "time_limit": 20}  # past either, the best split so far is taken


def covering(parts: np.ndarray, units: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """`parts`, one for each unit, with the fewest images moved that give each class to each of `count` parts.

    A class with fewer units than that need only reach the first part. Units are numbered from large to small.
    """
    holds = sparse.coo_array((np.ones(len(units)), (classes, units))).tocsr().sign()  # classes × units
    wanted = (np.diff(holds.indptr) >= count)[:, None] | (np.arange(count) == 0)
    placed = np.eye(count)[parts]
    if (holds @ placed)[wanted].all():
        return parts

    movable = np.unique(np.concatenate([own[-_MOVABLE:] for own in np.split(holds.indices, holds.indptr[1:-1])]))
    fixed = placed.copy()
    fixed[movable] = 0
    is_open = np.flatnonzero(wanted & (holds @ fixed == 0))
    # The variables say whether each movable unit is in each part, and then whether each open pair is given up.
    moves = (np.bincount(units)[movable, None] * (1 - placed[movable])).ravel()
    reaches = sparse.kron(holds[:, movable], sparse.eye_array(count), "csr")[is_open]
    once = sparse.kron(sparse.eye_array(len(movable)), np.ones((1, count)))
    solution = milp(
        np.r_[moves, np.full(len(is_open), moves.sum() + 1)],
        constraints=LinearConstraint(
            sparse.block_array([[once, None], [reaches, sparse.eye_array(len(is_open))]]),
            1,
            np.r_[np.ones(len(movable)), np.full(len(is_open), np.inf)],
        ),
        integrality=1,
        bounds=Bounds(0, np.r_[np.ones(len(moves)), is_open % count > 0]),  # the first part gives up no class
        options=dict(_LIMITS),
    )
    mended = parts.copy()
    if solution.x is not None:
        mended[movable] = solution.x[: len(moves)].reshape(-1, count).argmax(1)
    return mended
