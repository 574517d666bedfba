"""Images sorted into cells: one for each pair of a group and a class that occurs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skindeep.data.reader import fingerprint
from skindeep.learn.store import Store

SMALL_CELL = 10  # images


@dataclass(frozen=True, eq=False)
class Cells:
    columns: tuple[str, ...]  # with none, a cell is a class; with several, a group is a combination of their values
    of_image: np.ndarray
    sizes: np.ndarray
    groups: list[str]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.sizes)

    def fingerprint(self) -> str:
        return fingerprint(self.of_image.tolist(), self.groups)


def cells_of(store: Store, columns: Sequence[str] = ()) -> Cells:
    values = [np.concatenate([reader.column(name) for reader in store.readers]) for name in columns]
    codes = np.zeros(len(store), np.int64)
    for column in (*values, store.truth.cpu().numpy()):
        kinds, places = np.unique(column, return_inverse=True)
        _, first, codes = np.unique(codes * len(kinds) + places, return_index=True, return_inverse=True)
    groups = [", ".join(column[row] for column in values) for row in first]
    return Cells(tuple(columns), codes, np.bincount(codes), groups, [str(store.labels[row]) for row in first])
