"""What `--group` means for a run. Images are sorted into cells: one for each pair of a group and a class."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from skindeep.core.errors import require, some
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import fingerprint
from skindeep.data.subjects import shown_values
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.store import Store
from skindeep.measure.groups import LEAST_IMAGES


@dataclass(frozen=True, eq=False)
class Cells:
    columns: tuple[str, ...]  # with none, a cell is a class; with several, a group is a combination of their values
    of_image: np.ndarray
    sizes: np.ndarray
    groups: list[str]
    labels: list[str]
    fingerprint: str

    def __len__(self) -> int:
        return len(self.sizes)


def cells_of(store: Store, columns: Columns, slices: Collection[int] = ()) -> Cells:
    values = {name: np.concatenate([reader.column(name) for reader in store.readers]) for name in columns.groups}
    if slices:
        values["(slice)"] = np.where(np.isin(store.readers[0].rows, list(slices)), "the slice", "the rest")
    codes = np.zeros(len(store), np.int64)
    for column in (*values.values(), store.truth.cpu().numpy()):
        kinds, places = np.unique(column, return_inverse=True)
        _, first, codes = np.unique(codes * len(kinds) + places, return_index=True, return_inverse=True)

    def groups() -> list[str]:
        return [", ".join(column[row] for column in values.values()) for row in first]

    digest = fingerprint(codes.tolist(), groups())
    values.update({name: shown_values(name, column) for name, column in values.items()})
    return Cells(tuple(values), codes, np.bincount(codes), groups(), [str(store.labels[row]) for row in first], digest)


def check_columns(columns: Columns, recipe: Recipe, data: ImageSet, val: ImageSet | None) -> list[str]:
    """Refuse a column that is needed and absent, before any image is read. Returns warnings."""
    require(columns.groups or not recipe.needs_groups, "group-dro needs --group COLUMN, such as the site.")
    for name in columns.groups:
        (data if recipe.samples_evenly or val is None else val).column(name)
    for images in (data, val):
        if images is not None and columns.subject:
            images.subjects(columns.subject)
    if columns.groups and val is None and not recipe.samples_evenly:
        return [warn("--group has no effect here. Add --val to choose by the worst group, or --method balanced.")]
    if val is not None and not all(map(val.has_column, columns.groups)):
        return [warn(f"{val.name} lacks a column of --group, so balanced accuracy chooses the weights.")]
    return []


def cell_warnings(cells: Cells | None, where: str, if_small: str) -> list[str]:
    if cells is None or not cells.columns:
        return []
    if len(set(cells.groups)) == 1:
        return [warn(f"All {where} images are in one group, so only their classes count.")]
    small = [f"{cells.groups[i]} / {cells.labels[i]}" for i in np.flatnonzero(cells.sizes < LEAST_IMAGES)]
    message = f"{len(small):,} of {len(cells):,} pairs of group and class have under {LEAST_IMAGES} {where} images"
    return [warn(f"{message}: {some(small, 3)}. {if_small}.")] if small else []
