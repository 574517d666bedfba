"""A torch `Dataset` of (image, label), the user's own or torchvision's."""

import inspect
import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.data.cells import clean_name
from skindeep.data.labels import class_labels
from skindeep.data.sources.base import Item, Source, channels_last, check_rows


def _class_names(dataset: Any) -> list[str] | None:
    if isinstance(dataset, Subset):
        return _class_names(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        first, *others = orders = [_class_names(part) for part in dataset.datasets]
        require(
            len({tuple(order) for order in orders if order}) < 2,
            "The parts of the ConcatDataset number their classes differently. Let each yield class names as labels.",
        )
        return first if all(others) else None
    # Two of ImageNet's names are the same, but none of its WordNet ids.
    names = getattr(dataset, "wnids", None) or getattr(dataset, "classes", None)
    if not isinstance(names, list | tuple) or getattr(dataset, "target_transform", None) is not None:
        return None
    # torchvision spells MNIST's classes "0 - zero".
    return [clean_name(re.sub(r"^(\d) - [a-z]+$", r"\1", str(name))) for name in names]


class Dataset(Source):
    cheap_to_read = False

    def __init__(self, dataset: Any) -> None:
        require(not isinstance(dataset, DataLoader), "Pass the DataLoader's .dataset, not the loader.")
        self.order = _class_names(dataset)
        with blame_input("data must be a DATA string or a Dataset of (image, label)"):
            indexed = hasattr(dataset, "__len__") and not isinstance(dataset, torch.utils.data.IterableDataset)
            self._dataset = dataset if indexed else list(dataset)
        self.count = len(self._dataset)
        check_rows(self.count, "The Dataset")

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        require(finding is None, "--finding needs a table.")
        return rows[span]

    def read(self, row: int) -> Item:
        with blame_input(f"Item {row} of the Dataset is not a pair of (image, label)"):
            pair = self._dataset[row]
            image, label = (pair["image"], pair["label"]) if isinstance(pair, Mapping) else pair
            label = label.item() if hasattr(label, "item") else label
        if isinstance(image, torch.Tensor | np.ndarray) and image.ndim in (2, 3):
            is_tensor = isinstance(image, torch.Tensor)
            if isinstance(image, torch.Tensor):
                image = (image.float() if image.is_floating_point() else image).numpy(force=True)
            image = channels_last(image, usually_first=is_tensor)
            require(
                image.dtype.kind in "bf" or image.dtype in (np.uint8, np.uint16),
                f"Item {row} of the Dataset has pixels of type {image.dtype}. Give uint8, or floats in [0, 1].",
            )
        elif not isinstance(image, Image.Image):
            found = f"{type(image).__name__} {tuple(getattr(image, 'shape', ()))}"
            raise InputError(f"Item {row} of the Dataset must start with a PIL image, tensor or array; found {found}.")
        return Item(f"item {row}", image, class_labels([label], self.order, lambda _: f"Item {row} of the Dataset")[0])


def read_torchvision(name: str, split: str) -> Dataset:
    from torchvision import datasets

    known = {key.lower(): key for key in datasets.__all__ if key[0].isupper()}
    if name.lower() not in known:
        raise unknown("torchvision data set", name, known.values())
    build = getattr(datasets, known[name.lower()])
    parameters = inspect.signature(build).parameters
    options: dict[str, Any] = {"download": True} if "download" in parameters else {}
    if "split" in parameters:
        options["split"] = split
    elif split in ("train", "test"):
        options["train"] = split == "train"
    else:
        raise unknown(f"split of {name}:", split, ["train", "test"])
    root = Path(torch.hub.get_dir()).parent / "datasets"
    with blame_input(f"Cannot get torchvision's {name}. Put its files in {root}"), redirect_stdout(sys.stderr):
        return Dataset(build(str(root), **options))
