"""For arrays of images, where a second copy would set the process's peak memory."""

import numpy as np


def reorder_in_place(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    """As `rows[order]` for a permutation of the first rows, by following its cycles."""
    sources = order.tolist()
    for start in range(len(sources)):
        if sources[start] == start:
            continue
        first, place = rows[start].copy(), start
        while sources[place] != start:
            source = sources[place]
            rows[place], sources[place], place = rows[source], place, source
        rows[place], sources[place] = first, place
    return rows[: len(sources)]
