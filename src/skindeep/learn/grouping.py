"""What `--group` and `--subject` mean for a run."""

from collections.abc import Sequence

import numpy as np

from skindeep.core.errors import require, some
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.learn.cells import SMALL_CELL, Cells
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.store import Store


def check_columns(columns: Columns, recipe: Recipe, data: ImageSet, val: ImageSet | None) -> list[str]:
    """Refuse a column that is needed and absent, before any image is read. Warns of a flag without effect."""
    require(columns.groups or not recipe.needs_groups, "group-dro needs --group COLUMN, such as the site.")
    for name in columns.groups:
        (data if recipe.samples_evenly or val is None else val).column(name)
    for images in (data, val):
        if images is not None and columns.subject:
            images.subjects(columns.subject)
    warnings = []
    if columns.groups and val is None and not recipe.samples_evenly:
        warnings.append("--group has no effect here. Add --val to choose by the worst group, or --method balanced.")
    if val is not None and not has_columns(val, columns.groups):
        warnings.append(f"{val.name} lacks a column of --group, so balanced accuracy chooses the weights.")
    if columns.subject and val is None:
        warnings.append("--subject has no effect here. It counts the subjects that DATA shares with --val.")
    return [warn(message) for message in warnings]


def has_columns(images: ImageSet, names: Sequence[str]) -> bool:
    return all(map(images.has_column, names))


def subjects_of(store: Store, column: str | None) -> np.ndarray | None:
    return np.concatenate([reader.subjects(column) for reader in store.readers]) if column else None


def cell_warnings(training: Cells, validation: Cells | None) -> list[str]:
    warnings = []
    for cells, where, if_small in (
        (training, "training", "Each is drawn as often as a large one, and may be learned by heart"),
        (validation, "validation", "They choose the weights only if all are that small"),
    ):
        if cells is None or not cells.columns:
            continue
        if len(set(cells.groups)) == 1:
            warnings.append(f"All {where} images are in one group, {cells.groups[0]!r}, so only their classes count.")
        if small := [f"{cells.groups[i]} / {cells.labels[i]}" for i in np.flatnonzero(cells.sizes < SMALL_CELL)]:
            warnings.append(
                f"{len(small):,} of {len(cells):,} pairs of group and class have under {SMALL_CELL} {where} images: "
                f"{some(small, 3)}. {if_small}."
            )
    return [warn(message) for message in warnings]
