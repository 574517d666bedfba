"""A DataLoader, as the rows of its Dataset that it would yield."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data
from torch.utils.data import DataLoader

from skindeep.core.errors import blame_input, require
from skindeep.data.cells import first_of
from skindeep.data.sources.datasets import LABEL_KEYS, as_record
from skindeep.data.sources.memory import plain

_WAY_OUT = "Pass its .dataset, or a Subset of that."


def rows_of(loader: DataLoader) -> np.ndarray:
    """Ascending, so that shuffling changes nothing."""
    batches = loader.batch_sampler
    has_own_batches = batches is not None and type(batches) is not torch_data.BatchSampler
    sampler = batches if has_own_batches else getattr(batches, "sampler", loader.sampler)
    is_one_part = isinstance(sampler, torch_data.DistributedSampler) and sampler.num_replicas > 1
    require(not is_one_part, f"The DataLoader yields one process's part of the data. {_WAY_OUT}")
    count = len(loader.dataset)  # type: ignore[arg-type]
    if type(sampler) is torch_data.SubsetRandomSampler:
        draws = [np.sort(plain(sampler.indices))] * 2  # type: ignore[call-overload]
    elif isinstance(sampler, torch_data.RandomSampler | torch_data.WeightedRandomSampler):
        is_shuffle = not sampler.replacement and len(sampler) == len(getattr(sampler, "data_source", range(count)))
        draws = [np.arange(len(sampler)), np.arange(len(sampler) * is_shuffle)]
    else:
        with torch.random.fork_rng([]), blame_input(f"Cannot tell which rows the DataLoader yields. {_WAY_OUT}"):
            draws = [np.sort(np.hstack([plain(drawn) for drawn in sampler])) for _ in range(2)]  # type: ignore
    is_fixed = np.array_equal(*draws) and np.diff(rows := draws[0]).all()
    require(is_fixed, f"The DataLoader's sampler draws other rows each time, or some rows twice. {_WAY_OUT}")
    fits = len(rows) and rows.dtype.kind in "iu" and rows[0] >= 0 and rows[-1] < count
    require(fits, f"The DataLoader's sampler must give row numbers below {count}. {_WAY_OUT}")
    return rows.astype(np.int64)


def _unbatched(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {
            key: _unbatched(part, index) if isinstance(part, Mapping) else part[index] for key, part in batch.items()
        }
    return tuple(_unbatched(part, index) if isinstance(part, Mapping) else part[index] for part in batch)


def _label_of(item: object) -> object:
    record = as_record(item) if isinstance(item, Mapping | tuple | list) else {}
    key = first_of(LABEL_KEYS, record)
    return None if key is None else plain(record[key])


class Collated:
    """A loader's Dataset, with each item sent through the loader's own `collate_fn`."""

    def __init__(self, loader: DataLoader, has_class_names: bool) -> None:
        self._loader, self._has_class_names = loader, has_class_names

    def __len__(self) -> int:
        return len(self._loader.dataset)  # type: ignore[arg-type]

    def __getitem__(self, row: int) -> object:
        return self.collated(self._loader.dataset[row])

    def __iter__(self) -> Iterator[object]:
        return map(self.collated, iter(self._loader.dataset))

    def collated(self, item: Any) -> object:
        collate, before = self._loader.collate_fn, _label_of(item)
        result = collate(item) if self._loader.batch_sampler is None else _unbatched(collate([item]), 0)
        after = _label_of(result)
        require(
            not (self._has_class_names and isinstance(before, int) and isinstance(after, int)) or before == after,
            "The DataLoader's collate_fn changes the labels, which its Dataset's classes then no longer name. "
            "Change them in the Dataset.",
        )
        if not isinstance(item, Mapping):
            return result
        # Columns that the collation drops stay of use.
        kept = {key: cell for key, cell in item.items() if isinstance(cell, str | int | float)}
        return {key: cell for key, cell in kept.items() if after is None or key not in LABEL_KEYS} | as_record(result)
