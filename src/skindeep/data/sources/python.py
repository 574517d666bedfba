"""DATA that is a Python object."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset, default_collate, default_convert

from skindeep.core.errors import InputError, blame_input, some
from skindeep.core.options import ModelOptions
from skindeep.core.specs import numbers
from skindeep.data.sources.base import Source
from skindeep.data.sources.datasets import Dataset, class_names_of
from skindeep.data.sources.frames import is_from, read_frame, read_hub_dataset
from skindeep.data.sources.loaders import Collated, rows_of
from skindeep.data.sources.memory import InMemory


def read_object(data: Any, options: ModelOptions | None) -> tuple[Source, np.ndarray]:
    """The source, and the rows of it that are meant."""
    is_loader = isinstance(data, DataLoader)
    is_stream = is_loader and isinstance(data.dataset, IterableDataset)
    if is_loader and data.collate_fn not in (default_collate, default_convert):
        names = class_names_of(data.dataset)
        collated = Collated(data, names is not None)
        with blame_input("The DataLoader fails"):
            source: Source = Dataset(list(iter(collated)) if is_stream else collated, names)
    else:
        source = _read_dataset(data.dataset if is_loader else data)
    if isinstance(source, InMemory) and options and options.mean is not None and options.std is not None:
        mean, std = numbers(options.mean, "mean"), numbers(options.std, "std")
        source.normalization = np.array(mean, np.float32), np.array(std, np.float32)
    return source, rows_of(data) if is_loader and not is_stream else np.arange(source.count)


def _read_dataset(data: Any) -> Source:
    if is_from("datasets", "DatasetDict", data) or is_from("datasets", "IterableDatasetDict", data):
        raise InputError(f"A DatasetDict holds splits. Pass one of them: {some(f'data[{key!r}]' for key in data)}.")
    if is_from("pandas", "DataFrame", data):
        return read_frame(data)
    if is_from("datasets", "Dataset", data):
        return read_hub_dataset(data)
    if isinstance(data, Mapping) and 0 not in data:
        raise InputError(f"data is a dict of {some(data)}. Pass one Dataset, a DataFrame, or a list of (image, label).")
    return Dataset(data, class_names_of(data))
