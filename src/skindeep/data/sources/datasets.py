"""A torch `Dataset` of (image, label), the user's own or torchvision's."""

import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset, TensorDataset

from skindeep.core.errors import blame_input, require, some, unknown
from skindeep.data.cells import clean_name, first_of
from skindeep.data.labels import Label, class_labels, with_names
from skindeep.data.sources.base import Item, Raw, check_rows
from skindeep.data.sources.memory import IMAGE_KEYS, InMemory, as_raw, is_picture, plain

LABEL_KEYS = ("label", "labels", "target", "targets", "y", "class", "cls")


def feature_names(feature: Any) -> list[str] | None:
    """The names of a Hugging Face `ClassLabel`, or of a list of them."""
    inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
    names = getattr(inner, "names", None)
    return [clean_name(str(name)) for name in names] if names else None


def class_names_of(dataset: Any) -> list[str] | None:
    if isinstance(dataset, Subset):
        return class_names_of(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        first, *others = orders = [class_names_of(part) for part in dataset.datasets]
        require(
            len({tuple(order) for order in orders if order}) < 2,
            "The parts of the ConcatDataset number their classes differently. Let each yield class names as labels.",
        )
        return first if all(others) else None
    if isinstance(features := getattr(dataset, "features", None), Mapping) and (key := first_of(LABEL_KEYS, features)):
        return feature_names(features[key])
    # Two of ImageNet's names are the same, but none of its WordNet ids.
    names = getattr(dataset, "wnids", None) or getattr(dataset, "classes", None)
    if not isinstance(names, list | tuple) or getattr(dataset, "target_transform", None) is not None:
        return None
    # torchvision spells MNIST's classes "0 - zero".
    return [clean_name(re.sub(r"^(\d) - [a-z]+$", r"\1", str(name))) for name in names]


def as_record(item: Any) -> dict[str, object]:
    """An item's parts by name. Past the image and the label, a tuple has names only in a dict that it holds."""
    if hasattr(item, "_asdict") and first_of(IMAGE_KEYS, item._fields) and first_of(LABEL_KEYS, item._fields):
        item = item._asdict()
    if isinstance(item, Mapping):
        return {str(key): part for key, part in item.items()}
    if is_picture(item):  # alone, as for --unlabelled
        return {"image": item}
    if len(item) == 1:
        return {"image": item[0]}
    image, label, *rest = item
    notes = {str(key): cell for part in rest if isinstance(part, Mapping) for key, cell in part.items()}
    return notes | {"image": image, "label": label}


def _is_in_memory(dataset: Any) -> bool:
    return _is_in_memory(dataset.dataset) if type(dataset) is Subset else type(dataset) in (list, tuple, TensorDataset)


class Dataset(InMemory):
    where, image_column = "The Dataset", ""

    def __init__(self, dataset: Any, class_names: list[str] | None) -> None:
        self.order = self._class_names = class_names
        with blame_input("data must be a DATA string, a DataFrame, a DataLoader or a Dataset of (image, label)"):
            indexed = hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)
            self._dataset: Any = dataset if indexed else list(dataset)
        self.count, self.cheap_to_read = len(self._dataset), _is_in_memory(self._dataset)
        check_rows(self.count, self.where)
        self._notes: dict[int, dict[str, object]] = {}  # so that a column costs no second pass

    def place(self, row: int) -> str:
        return f"Item {row} of the Dataset"

    def _record(self, row: int) -> tuple[object, dict[str, object]]:
        """The image, and the cells."""
        with blame_input(f"{self.place(row)} is not a pair of (image, label)"):
            record = as_record(self._dataset[row])
        key = first_of(IMAGE_KEYS, record)
        require(key, f"{self.place(row)} has no key 'image', 'img' or 'pixel_values': it has {some(record)}.")
        image = record.pop(key or "")
        cells = {name: plain(cell) for name, cell in record.items() if not is_picture(cell)}
        if len(cells) > 1 or row == 0:
            self._notes[row] = cells
        return image, cells

    def _cells_of(self, row: int) -> dict[str, object]:
        return self._notes[row] if row in self._notes else self._record(row)[1]

    @cached_property
    def columns(self) -> Sequence[str]:  # type: ignore[override]
        return list(self._cells_of(0))

    def _named_label(self) -> str | None:
        return first_of(LABEL_KEYS, self.columns)

    def class_names(self, column: str) -> Sequence[str] | None:
        return self._class_names if column == self._named_label() else None

    def cells(self, column: str, rows: np.ndarray) -> list[object]:
        return with_names([self._cells_of(row).get(column) for row in rows.tolist()], self.class_names(column))

    def choose(self, rows: np.ndarray, span: slice, finding: str | None) -> np.ndarray:
        return rows[span] if finding is None else super().choose(rows, span, finding)

    def labels_of(self, rows: np.ndarray) -> list[Label]:
        from torchvision.datasets import CIFAR10, CIFAR100, ImageFolder

        # torchvision's own sets list their labels, which spares reading every image.
        is_plain = type(self._dataset) in (ImageFolder, CIFAR10, CIFAR100) and self._dataset.target_transform is None
        if self.labels is None and is_plain:
            return class_labels([self._dataset.targets[row] for row in rows.tolist()], self.order, self.places(rows))
        return super().labels_of(rows)

    def raw(self, row: int) -> Raw:
        return as_raw(self._record(row)[0], self.place(row))

    def read(self, row: int) -> Item:
        if self.labels is not None:
            return super().read(row)
        image, cells = self._record(row)
        raw, key = as_raw(image, self.place(row)), "label" if "label" in cells else first_of(LABEL_KEYS, cells)
        require(
            key,
            f"{self.place(row)} has no class name or whole number after its image, or under the key 'label', 'labels' "
            "or 'target'. For a key of yes and no, give finding=.",
        )
        return self._item_of(row, raw, class_labels([cells[key or ""]], self.order, lambda _: self.place(row))[0])


def read_torchvision(name: str, split: str) -> Dataset:
    from torchvision import datasets

    known = {key.lower(): key for key in datasets.__all__ if key[0].isupper()}
    if name.lower() not in known:
        raise unknown("torchvision data set", name, known.values())
    build = getattr(datasets, known[name.lower()])
    parameters = inspect.signature(build).parameters
    options: dict[str, bool | str] = {"download": True} if "download" in parameters else {}
    if "split" in parameters:
        options["split"] = split
    elif split in ("train", "test"):
        options["train"] = split == "train"
    else:
        raise unknown(f"split of {name}:", split, ["train", "test"])
    root = Path(torch.hub.get_dir()).parent / "datasets"
    with blame_input(f"Cannot get torchvision's {name}. Put its files in {root}"), redirect_stdout(sys.stderr):
        dataset = build(str(root), **options)
    return Dataset(dataset, class_names_of(dataset))
