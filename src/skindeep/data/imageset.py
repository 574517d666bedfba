"""A DATA string, or a Dataset, opened as a choice of rows from a source."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.names import name_key, one_spelling
from skindeep.core.options import ModelOptions
from skindeep.core.preprocess import SIXTEEN_BITS, Levels
from skindeep.core.specs import convert, parse_pairs
from skindeep.data.cells import as_texts, is_missing
from skindeep.data.decode import shape_of
from skindeep.data.depth import depth_of
from skindeep.data.files import Unreadable, looks_like_image, read_image
from skindeep.data.sampling import sample_by_content, sample_by_position
from skindeep.data.sources.arrays import Arrays
from skindeep.data.sources.base import Choices, Item, Label, Source
from skindeep.data.sources.datasets import read_torchvision
from skindeep.data.sources.folders import read_folder
from skindeep.data.sources.manifest import Manifest, read_manifest
from skindeep.data.sources.masks import Masks, open_masks
from skindeep.data.sources.parquet import Parquet, picture_columns, shards_at
from skindeep.data.sources.python import read_object
from skindeep.data.sources.sheets import TEXT_SUFFIXES
from skindeep.data.sources.splits import options_from_split

Data = Any  # a DATA string or path, a DataFrame, a DataLoader, or a Dataset of (image, label)
_FORMS = (
    "a folder of class folders, Parquet files, a .csv manifest, .npz, .npy or .mat arrays, or torchvision:NAME:SPLIT"
)
_OPTIONS = ("rows", "max", "min", "label", "image", "root", "mask", "mask_background")
_ADD_COLUMNS = (
    "Put a metadata.csv with the columns file_name, label and yours into the folder, or pass a manifest; "
    "in Python, a DataFrame or a Dataset of dicts."
)


@dataclass(frozen=True, eq=False)
class ImageSet:
    name: str
    source: Source
    rows: np.ndarray
    chosen_levels: Levels | None = None  # by the user, by a model, or for several sets together
    masks: Masks | None = None
    unsampled_classes: frozenset[Label] = frozenset()  # those that a limit left no room for

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Item]:
        return self.source.stream(self.rows)

    @property
    def labels(self) -> list[Label] | None:
        return None if self.source.labels is None else self.source.labels_of(self.rows)

    @property
    def levels(self) -> Levels | None:
        """Which values are black and white, unless the type of the pixels settles that."""
        return self.chosen_levels or depth_of(self.source).levels

    def on_scale(self, levels: Levels | None) -> "ImageSet":
        """With the levels of another set that is stored alike. The user's own for this one win."""
        if levels is None or (self.chosen_levels and self.chosen_levels.origin != "data"):
            return self
        own = depth_of(self.source)
        if levels == SIXTEEN_BITS and own.levels and own.levels.black < 0:
            levels = Levels(-32768, 32767)
        return replace(self, chosen_levels=levels) if levels.stored == own.stored else self

    @property
    def has_masks(self) -> bool:
        return self.masks is not None

    def has_column(self, name: str) -> bool:
        return self.source.find_column(name) is not None

    def column(self, name: str) -> np.ndarray:
        """The column's text for each row, with one spelling for each value; an empty cell is ""."""
        column = self.source.find_column(name)
        if column is None:
            require(self.source.columns, f"{self.name} has no columns, so none is called {name!r}. {_ADD_COLUMNS}")
            raise unknown(f"column of {self.name}:", name, self.source.columns)
        return np.array(one_spelling(as_texts(self.source.cells(column, self.rows))), str)

    def subjects(self, name: str) -> np.ndarray:
        """Each row's subject as its `name_key`, so that those of two sets can be compared."""
        ids, codes = np.unique(self.column(name), return_inverse=True)
        missing = np.flatnonzero(np.array([is_missing(text) for text in ids], bool)[codes])
        if len(missing):
            raise InputError(
                f"{self.source.place(int(self.rows[missing[0]]))} has no {name} ({len(missing)} row(s) in all), so its "
                "subject is unknown. Fill it in; an image that stands alone needs a value of its own."
            )
        return np.array([name_key(text) for text in ids], str)[codes]

    def split(self, count: int, seed: int) -> tuple["ImageSet", "ImageSet"]:
        """A seeded sample in which each class has its share, and the rest."""
        chosen = sample_by_position(self.labels or [""] * len(self), count, seed)
        return replace(self, rows=self.rows[chosen]), replace(self, rows=self.rows[~chosen])

    def limited(self, limit: int | None, seed: int, groups: Sequence[str] = ()) -> "ImageSet":
        """A seeded sample in which each class has its share, and is present, also within each value of `groups`."""
        require(limit is None or limit >= 1, f"--limit must be at least 1, found {limit}.")
        if limit is None or limit >= len(self):
            return self
        labels = self.source.labels_of(self.rows)
        cover = [self.column(name) for name in groups if self.has_column(name)]
        if self.source.cheap_to_read:
            chosen = sample_by_content(self, len(self), limit, seed, cover)
        else:
            chosen = sample_by_position(labels, limit, seed, cover)
        unsampled = self.unsampled_classes | (set(labels) - set(compress(labels, chosen)))
        return replace(self, rows=self.rows[chosen], unsampled_classes=unsampled)

    def first_shape(self) -> tuple[int, ...]:
        """The (channels, height, width) of the first readable image."""
        cause = ""
        for item in self:
            try:
                channels, *size = shape_of(read_image(item.raw, item.name))
            except Unreadable as error:
                cause = cause or f" {item.name}: {error}."
                continue
            has_alpha = channels in (2, 4) and isinstance(item.raw, bytes | Path)  # an array's may be bands
            return channels - has_alpha, *size
        raise InputError(f"{self.name} holds no readable image.{cause}")


def shared_levels(sets: Iterable[ImageSet | None]) -> Levels | None:
    """One scale for sets that are compared: the first that the user chose, or else a depth that holds them all."""
    found = [levels for images in sets if images is not None and (levels := images.levels)]
    if chosen := [levels for levels in found if levels.origin != "data"]:
        return chosen[0]
    deep = [levels for levels in found if levels.stored == "deep"]
    return Levels(min(one.black for one in deep), max(one.white for one in deep)) if deep else None


def open_data(data: Data, finding: str | None = None, *, options: ModelOptions | None = None) -> ImageSet:
    """With a finding, the labels are "no FINDING" and "FINDING". `options` may tell how Python data is normalized."""
    require(finding is None or (isinstance(finding, str) and finding.strip()), "--finding needs a name.")
    if isinstance(data, ImageSet) and finding in (None, data.source.finding):
        return data
    if isinstance(data, str | os.PathLike):
        return _open_spec(os.fspath(data), finding)
    images = _open_object(data, options)
    return replace(images, rows=images.source.choose(images.rows, slice(None), finding))


def open_unlabelled(data: Data, *, options: ModelOptions | None = None) -> ImageSet:
    """Images that need no labels. Any that they have stay unread."""
    if isinstance(data, str | os.PathLike):
        return _open_spec(os.fspath(data), None, labelled=False)
    images = _open_object(data, options)
    return replace(images, rows=images.source.choose_unlabelled(images.rows))


def _open_object(data: Data, options: ModelOptions | None) -> ImageSet:
    if isinstance(data, ImageSet):
        return replace(data, source=copy(data.source))
    images = ImageSet(type(data).__name__, *read_object(data, options))
    require(len(images), f"{images.name} holds no images.")
    return images


def _open_spec(spec: str, finding: str | None, labelled: bool = True) -> ImageSet:
    location, options = split_options(spec)
    noted = parse_pairs(options_from_split(Path(location).expanduser()), "split.json")
    for keys in (("min", "max"), ("mask", "mask_background"), ("image",), ("label",)):
        if options.keys().isdisjoint(keys):
            options |= {key: noted[key] for key in keys if key in noted}
    choices = Choices(options.pop("image", None), options.pop("label", None), options.get("root"), options.get("mask"))
    source = _open_source(location, choices._replace(labelled=labelled))
    require(source.count, f"{spec} holds no images.")

    # These choose rows instead, where the table has such a column with such a value.
    own = {key: text for key, text in options.items() if key in ("root", "mask", "min") and not source.holds(key, text)}
    require("root" not in own or isinstance(source, Manifest), f"#root= is for a table of paths, and {spec} is none.")
    black = convert(own.get("min"), float | None, "#min=")
    white = convert(options.pop("max", None), float | None, "#max=")
    background = convert(options.pop("mask_background", None), float | None, "#mask_background=")
    span = _parse_span(options.pop("rows", ":"))
    filters = {name: wanted for name, wanted in options.items() if name not in own}
    rows = _filtered(source, filters)
    rows = source.choose(rows, span, finding) if labelled else source.choose_unlabelled(rows[span])
    require(len(rows), f"{spec} selects no images: there are {source.count:,} in all.")

    require(black is None or (white is not None and white > black), "#min= needs a #max= above it.")
    require(black is not None or white is None or white > 0, "#max= must be above zero.")
    levels = None
    if white is not None:
        levels = Levels(black or 0, white, "max" if black is None else "window", depth_of(source).stored)
    require(background is None or "mask" in own, "#mask_background= needs #mask=.")
    masks = open_masks(source, Path(location).expanduser(), own["mask"], rows, background) if "mask" in own else None
    return ImageSet(spec, source, rows, levels, masks)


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
        if "" in map(str.strip, wanted.split("|")):
            source.blank_is_no = [*source.blank_is_no, column]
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
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in TEXT_SUFFIXES or (suffix == ".parquet" and not picture_columns(path)):
        return read_manifest(path, choices)
    if location.startswith("hf:"):
        return Parquet(_download_shards(*_name_and_split(location)), choices)
    if shards := shards_at(path):
        return Parquet(shards, choices)
    if suffix in (".npz", ".npy", ".mat"):
        return Arrays(path, choices)
    if path.is_dir():
        with blame_input(f"Cannot list {path}"):
            return read_folder(path, choices)
    if location.startswith("torchvision:"):
        require(not (choices.image or choices.label), f"#image= and #label= are for tables, not {location}.")
        return read_torchvision(*_name_and_split(location))
    found = "is a single image" if looks_like_image(path) else "is in no known form"
    raise InputError(f"{location} {found if path.exists() else 'does not exist'}. DATA is {_FORMS}.")


def _name_and_split(location: str) -> tuple[str, str]:
    scheme, *parts = location.split(":")
    require(len(parts) == 2, f"Write {scheme}:NAME:SPLIT, found {location!r}.")
    return parts[0], parts[1]


def _download_shards(name: str, split: str) -> list[Path]:
    from huggingface_hub import snapshot_download

    names = (split, f"{split}-*", f"{split}_[0-9]*", f"{split}/*", f"*-{split}", f"*-{split}-[0-9]*")
    patterns = [f"{folder}{name}.parquet" for name in names for folder in ("", "*/")]
    with blame_input(f"Cannot download the data set {name} from huggingface.co"):
        root = Path(snapshot_download(name, repo_type="dataset", allow_patterns=patterns))
    files = sorted(root.rglob("*.parquet"))
    shards = [file for file in files if any(fnmatchcase(file.relative_to(root).as_posix(), p) for p in patterns)]
    require(shards, f"{name} has no Parquet files for the split {split!r}.")
    require(len({s.parent for s in shards}) == 1, f"{name} has several configurations. Pass one's files, from {root}.")
    return shards
