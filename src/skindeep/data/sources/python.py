"""DATA that is a Python object."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from skindeep.core.errors import InputError, blame_input, some
from skindeep.data.sources.base import Source
from skindeep.data.sources.datasets import Dataset, class_names_of
from skindeep.data.sources.frames import is_from, read_frame, read_hub_dataset
from skindeep.data.sources.loaders import Collated, has_own_collation, rows_of


def read_object(data: Any) -> tuple[Source, np.ndarray]:
    """The source, and the rows of it that are meant."""
    if isinstance(data, DataLoader):
        return _read_loader(data)
    if is_from("datasets", "DatasetDict", data) or is_from("datasets", "IterableDatasetDict", data):
        raise InputError(f"A DatasetDict holds splits. Pass one of them: {some(f'data[{key!r}]' for key in data)}.")
    if is_from("pandas", "DataFrame", data):
        source = read_frame(data)
    elif is_from("datasets", "Dataset", data):
        source = read_hub_dataset(data)
    elif isinstance(data, Mapping) and 0 not in data:
        raise InputError(f"data is a dict of {some(data)}. Pass one Dataset, a DataFrame, or a list of (image, label).")
    else:
        source = Dataset(data, class_names_of(data))
    return source, np.arange(source.count)


def _read_loader(loader: DataLoader) -> tuple[Source, np.ndarray]:
    is_stream = isinstance(loader.dataset, IterableDataset)
    if has_own_collation(loader):
        names = class_names_of(loader.dataset)
        collated = Collated(loader, names is not None)
        with blame_input("The DataLoader fails"):
            source: Source = Dataset(list(iter(collated)) if is_stream else collated, names)
    else:
        source = read_object(loader.dataset)[0]
    rows = np.arange(source.count) if is_stream else rows_of(loader)
    batches = loader.batch_sampler
    if getattr(batches, "drop_last", False) and (short := len(rows) % getattr(batches, "batch_size", 1)):
        source.warnings = [f"The DataLoader would drop a last batch of {short}; all its {len(rows)} images are read."]
    return source, rows
