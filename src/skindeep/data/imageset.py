"""A DATA string, or a Dataset, opened as a choice of rows from a source."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.specs import convert, parse_pairs
from skindeep.data.decode import picture, shape_of
from skindeep.data.files import Unreadable, looks_like_image
from skindeep.data.sources.arrays import Arrays
from skindeep.data.sources.base import Item, Label, Source
from skindeep.data.sources.datasets import Dataset, read_torchvision
from skindeep.data.sources.folders import read_folder
from skindeep.data.sources.manifest import Manifest
from skindeep.data.sources.parquet import Parquet

Data = Any  # a DATA string or path, or a Dataset of (image, label)
_FORMS = (
    "a folder of class folders, Parquet files, a .csv manifest, .npz, .npy or .mat arrays, or torchvision:NAME:SPLIT"
)


@dataclass(frozen=True, eq=False)
class ImageSet:
    name: str
    source: Source
    rows: np.ndarray
    white: float | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Item]:
        return self.source.stream(self.rows)

    @property
    def labels(self) -> list[Label] | None:
        known = self.source.labels
        return None if known is None else [known[row] for row in self.rows.tolist()]

    def split(self, count: int, seed: int) -> tuple["ImageSet", "ImageSet"]:
        """A seeded sample in which each class has its share, and the rest."""
        random = np.random.default_rng(seed)
        order = random.permutation(len(self))
        if (labels := self.labels) is not None:
            classes = np.unique(np.array(labels, str), return_inverse=True)[1][order]
            sizes = np.bincount(classes)
            ranks = np.empty(len(self))
            ranks[np.argsort(classes, kind="stable")] = np.concatenate(
                [(np.arange(size) + random.random()) / size for size in sizes]
            )
            order = order[np.argsort(ranks, kind="stable")]
        sample, rest = (replace(self, rows=self.rows[np.sort(part)]) for part in (order[:count], order[count:]))
        return sample, rest

    def limited(self, limit: int | None, seed: int) -> "ImageSet":
        require(limit is None or limit >= 1, f"--limit must be at least 1, found {limit}.")
        return self if limit is None or limit >= len(self) else self.split(limit, seed)[0]

    def first_shape(self) -> tuple[int, ...]:
        """The (channels, height, width) of the first readable image."""
        for item in self:
            try:
                return shape_of(picture(item))
            except Unreadable:
                continue
        raise InputError(f"{self.name} holds no readable image.")


def open_data(data: Data) -> ImageSet:
    if isinstance(data, ImageSet):
        return data
    if isinstance(data, str | os.PathLike):
        name = os.fspath(data)
        location, options = split_options(name)
        source = _open_source(location, options.pop("image", None), options.pop("label", None))
    else:
        name, options, source = type(data).__name__, {}, Dataset(data)
    require(source.count, f"{name} holds no images.")

    white = convert(options.pop("max", source.white), float | None, "#max=")
    require(white is None or white > 0, "#max= must be above zero.")
    span, rows = options.pop("rows", ":"), np.arange(source.count)
    for column, wanted in options.items():
        values = np.array([str(value) for value in source.column(column)])[rows]
        if wanted not in values:
            raise unknown(f"value of #{column}=", wanted, np.unique(values).tolist())
        rows = rows[values == wanted]
    bounds = re.fullmatch(r"(\d*):(\d*)", span)
    if bounds is None:
        raise InputError(f"Write #rows=START:END, as in #rows=0:2000; found {span!r}.")
    rows = rows[int(bounds[1] or 0) : int(bounds[2] or len(rows))]
    require(len(rows), f"{name} selects no images: there are {source.count:,} in all.")
    return ImageSet(name, source, rows, white)


def split_options(spec: str) -> tuple[str, dict[str, str]]:
    # A `#` may be part of a path, so the longest one that exists wins.
    cuts = [index for index, character in enumerate(f"{spec}#") if character == "#"]
    cut = next((index for index in reversed(cuts) if os.path.lexists(Path(spec[:index]).expanduser())), cuts[0])
    items = re.split(r"#|[,&](?=[^,&#=]+=)", spec[cut:])[1:]
    return spec[:cut], parse_pairs(items, f"the options of {spec}")


def _open_source(location: str, image: str | None, label: str | None) -> Source:
    require(location, f"DATA is empty. Give {_FORMS}.")
    path = Path(location).expanduser()
    if shards := _parquet_shards(location, path):
        return Parquet(shards, image, label)
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv"):
        return Manifest(path, image, label)
    if path.is_file() and path.suffix.lower() in (".npz", ".npy", ".mat"):
        return Arrays(path, image, label)
    require(not (image or label), f"#image= and #label= choose columns of a table, and {location} is none.")
    if path.is_dir():
        with blame_input(f"Cannot list {path}"):
            return read_folder(path)
    if location.startswith("torchvision:"):
        return read_torchvision(*_name_and_split(location))
    found = (
        "is a single image" if looks_like_image(path) else "is in no known form" if path.exists() else "does not exist"
    )
    raise InputError(f"{location} {found}. DATA is {_FORMS}.")


def _name_and_split(location: str) -> tuple[str, str]:
    scheme, *parts = location.split(":")
    require(len(parts) == 2, f"Write {scheme}:NAME:SPLIT, found {location!r}.")
    return parts[0], parts[1]


def _parquet_shards(location: str, path: Path) -> list[Path]:
    if location.startswith("hf:"):
        return _download_shards(*_name_and_split(location))
    if path.is_dir():
        found = [*path.glob("*.parquet"), *path.glob("data/*.parquet")]
        # A table of notes beside the class folders is not the data.
        if any(entry.is_dir() and entry.name[0] not in "._" and entry.name != "data" for entry in path.iterdir()):
            found = []
    else:
        found = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))]  # noqa: PTH207
    return sorted(file for file in found if file.suffix.lower() == ".parquet" and not file.name.startswith("."))


def _download_shards(name: str, split: str) -> list[Path]:
    from huggingface_hub import snapshot_download

    patterns = [f"{split}-*.parquet", f"*/{split}-*.parquet"]
    with blame_input(f"Cannot download the data set {name} from huggingface.co"):
        root = Path(snapshot_download(name, repo_type="dataset", allow_patterns=patterns))
    shards = sorted(root.rglob(patterns[0]))
    require(shards, f"{name} has no Parquet files for the split {split!r}.")
    require(len({s.parent for s in shards}) == 1, f"{name} has several configurations. Pass one's files, from {root}.")
    return shards
