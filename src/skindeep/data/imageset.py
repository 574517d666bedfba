"""A DATA string, or a Dataset, opened as a choice of rows from a source."""

import glob
import os
import re
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.specs import convert, parse_pairs
from skindeep.data.cells import as_texts, is_missing
from skindeep.data.decode import picture, shape_of
from skindeep.data.files import Unreadable, looks_like_image
from skindeep.data.sampling import sample_by_content, sample_by_position, sample_by_subject
from skindeep.data.sources.arrays import Arrays
from skindeep.data.sources.base import Choices, Item, Label, Source
from skindeep.data.sources.datasets import Dataset, read_torchvision
from skindeep.data.sources.folders import read_folder
from skindeep.data.sources.manifest import Manifest, read_manifest
from skindeep.data.sources.parquet import Parquet
from skindeep.data.sources.sheets import TEXT_SUFFIXES

Data = Any  # a DATA string or path, or a Dataset of (image, label)
_FORMS = (
    "a folder of class folders, Parquet files, a .csv manifest, .npz, .npy or .mat arrays, or torchvision:NAME:SPLIT"
)
_OPTIONS = ("rows", "max", "min", "label", "image", "root", "mask")
_ADD_COLUMNS = (
    "Put a metadata.csv with the columns file_name, label and yours into the folder, or pass a manifest; "
    "in Python, a DataFrame or a Dataset of dicts."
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

    @property
    def has_masks(self) -> bool:
        return False

    def has_column(self, name: str) -> bool:
        return self.source.find_column(name) is not None

    def column(self, name: str) -> np.ndarray:
        """The column's text for each row; an empty cell is ""."""
        column = self.source.find_column(name)
        if column is None:
            require(self.source.columns, f"{self.name} has no columns, so none is called {name!r}. {_ADD_COLUMNS}")
            raise unknown(f"column of {self.name}:", name, self.source.columns)
        return np.array(as_texts(self.source.cells(column, self.rows)), str)

    def subjects(self, name: str) -> np.ndarray:
        values = self.column(name)
        missing = np.flatnonzero(np.isin(values, [text for text in set(values.tolist()) if is_missing(text)]))
        if len(missing):
            raise InputError(
                f"{self.source.place(int(self.rows[missing[0]]))} has no {name} ({len(missing)} row(s) in all), so its "
                "subject is unknown. Fill it in; an image that stands alone needs a value of its own."
            )
        return values

    def split(self, count: int, seed: int, subject: str | None = None) -> tuple["ImageSet", "ImageSet"]:
        """A seeded sample in which each class has its share, and the rest. A subject stays on one side."""
        if subject is None:
            chosen = sample_by_position(len(self), self.labels, count, seed)
        else:
            subjects = self.subjects(subject)
            require(len(set(subjects)) > 1, f"{self.name} has one {subject} only, so it cannot be split by subject.")
            chosen = sample_by_subject(subjects, self.labels, count, seed)
        return replace(self, rows=self.rows[chosen]), replace(self, rows=self.rows[~chosen])

    def limited(self, limit: int | None, seed: int) -> "ImageSet":
        """A seeded sample in which each class has its share, whatever the order of the rows and their names."""
        require(limit is None or limit >= 1, f"--limit must be at least 1, found {limit}.")
        if limit is None or limit >= len(self):
            return self
        if not self.source.cheap_to_read:
            return self.split(limit, seed)[0]
        return replace(self, rows=self.rows[sample_by_content(self, len(self), limit, seed)])

    def first_shape(self) -> tuple[int, ...]:
        """The (channels, height, width) of the first readable image."""
        for item in self:
            try:
                return shape_of(picture(item))
            except Unreadable:
                continue
        raise InputError(f"{self.name} holds no readable image.")


def open_data(data: Data, finding: str | None = None) -> ImageSet:
    """With a finding, the labels are "no FINDING" and "FINDING"."""
    require(finding is None or (isinstance(finding, str) and finding.strip()), "--finding needs a name.")
    if isinstance(data, ImageSet):
        if finding in (None, data.source.finding):
            return data
        source = copy(data.source)
        return replace(data, source=source, rows=source.choose(data.rows, slice(None), finding))
    if isinstance(data, str | os.PathLike):
        name = os.fspath(data)
        location, options = split_options(name)
        named = options.pop("image", None), options.pop("label", None)
        source = _open_source(location, Choices(*named, options.get("root"), options.get("mask")))
    else:
        name, options, source = type(data).__name__, {}, Dataset(data)
    require(source.count, f"{name} holds no images.")

    # These are options, unless the table has such a column with such a value.
    own = {key: options.pop(key) for key in ("root",) if key in options and not source.holds(key, options[key])}
    require("root" not in own or isinstance(source, Manifest), f"#root= is for a table of paths, and {name} is none.")
    white = convert(options.pop("max", source.white), float | None, "#max=")
    require(white is None or white > 0, "#max= must be above zero.")
    span = _parse_span(options.pop("rows", ":"))
    rows = source.choose(_filtered(source, options), span, finding)
    require(len(rows), f"{name} selects no images: there are {source.count:,} in all.")
    return ImageSet(name, source, rows, white)


def _parse_span(text: str) -> slice:
    bounds = re.fullmatch(r"(\d*):(\d*)", text)
    if bounds is None:
        raise InputError(f"Write #rows=START:END, as in #rows=0:2000; found {text!r}.")
    return slice(int(bounds[1] or 0), int(bounds[2]) if bounds[2] else None)


def _filtered(source: Source, filters: dict[str, str]) -> np.ndarray:
    rows = np.arange(source.count)
    for name, wanted in filters.items():
        column = source.find_column(name)
        if column is None:
            raise unknown("data option or column", name, [*_OPTIONS, *source.columns])
        matches = source.matches(column, wanted, rows)
        if not matches.any():
            raise unknown(f"value of #{name}=", wanted, sorted(set(as_texts(source.cells(column, rows)))))
        rows = rows[matches]
    return rows


def split_options(spec: str) -> tuple[str, dict[str, str]]:
    # A `#` may be part of a path, so the longest one that exists wins.
    cuts = [index for index, character in enumerate(f"{spec}#") if character == "#"]
    cut = next((index for index in reversed(cuts) if os.path.lexists(Path(spec[:index]).expanduser())), cuts[0])
    items = re.split(r"#|[,&](?=[^,&#=]+=)", spec[cut:])[1:]
    return spec[:cut], parse_pairs(items, f"the options of {spec}")


def _open_source(location: str, choices: Choices) -> Source:
    require(location, f"DATA is empty. Give {_FORMS}.")
    path = Path(location).expanduser()
    if shards := _parquet_shards(location, path):
        return Parquet(shards, choices)
    if path.is_file() and path.suffix.lower() in TEXT_SUFFIXES:
        return read_manifest(path, choices)
    if path.is_file() and path.suffix.lower() in (".npz", ".npy", ".mat"):
        return Arrays(path, choices)
    require(
        not (choices.image or choices.label), f"#image= and #label= choose columns of a table, and {location} is none."
    )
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
