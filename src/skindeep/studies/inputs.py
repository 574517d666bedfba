"""Finding a study's data sets and weights, and naming them by their content."""

import hashlib
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from skindeep.core.errors import InputError, require, some
from skindeep.core.messages import progress
from skindeep.data.imageset import ImageSet, open_data, split_options
from skindeep.data.sources.base import Raw
from skindeep.models.architectures import built_in
from skindeep.models.weights import split_source
from skindeep.studies.cut import cut
from skindeep.studies.grid import DataEntry

# In a larger set, a file's size stands in for its content.
_MOST_FILES_READ = 100_000


@dataclass(frozen=True)
class PortableSet:
    data: str
    limit: int | None
    images: int
    stamp: str
    cut: tuple[int, ...] = ()


@dataclass(frozen=True)
class FoundInput:
    source: str | None
    parts: tuple[PortableSet, ...] = ()
    missing: str | None = None


def sample_of(images: ImageSet, limit: int | None) -> ImageSet:
    """By position, and not by content as for `--limit`: stored runs are named by this sample."""
    return images if limit is None or limit >= len(images) else images.split(limit, 0)[0]


@lru_cache(maxsize=32)
def opened(part: PortableSet) -> ImageSet:
    images = sample_of(open_data(part.data), part.limit)
    return cut(images, *part.cut) if part.cut else images


def with_cut(part: PortableSet, sides: tuple[int, ...]) -> PortableSet:
    return replace(part, cut=sides, stamp=f"{part.stamp} {sides}") if sides else part


def anchored(spec: str, folder: Path) -> str:
    """A DATA or MODEL string whose path, if it has one, holds in any working directory."""
    hub = re.match(r"(hf|timm|torchvision):(.*)", spec)
    if hub is None:
        return str(folder / Path(spec).expanduser())
    return f"hf:{folder / hub[2]}" if hub[1] == "hf" and (folder / hub[2]).is_dir() else spec


def anchored_model(model: str, folder: Path) -> str:
    is_path = (folder / model).exists() or re.search(r"[./\\:]", model)
    return anchored(model, folder) if is_path and not built_in(model) else model


def stamp_of_path(spec: str) -> str:
    """The content of the file or folder that `spec` names, or else `spec` itself."""
    location, factory = re.fullmatch(r"(?:hf:)?(.*?)((?<=\.py):\w+)?", spec, re.DOTALL).groups("")  # type: ignore[union-attr]
    path = Path(location)
    if not (path.is_absolute() and path.exists()):
        return spec
    digest = hashlib.sha256(factory.encode())
    for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()


def stamp_of_weights(spec: str) -> str:
    path, key = split_source(spec)
    return stamp_of_path(str(path)) + (f"#{key}" if key else "")


def _content(raw: Raw, read_files: bool) -> bytes:
    if isinstance(raw, Path):
        try:
            return raw.read_bytes() if read_files else f"{raw.name} {raw.stat().st_size}".encode(errors="replace")
        except OSError:
            return b""  # the run skips it, and says so
    return raw if isinstance(raw, bytes) else np.asarray(raw).tobytes()


def _part(name: str, data: str, limit: int | None) -> PortableSet:
    images = sample_of(open_data(data), limit)
    digest = hashlib.sha256(ascii((images.levels, images.source.order)).encode())
    with progress(f"Checking {name}", len(images)) as bar:
        for item in images:
            digest.update(_content(item.raw, len(images) <= _MOST_FILES_READ) + ascii(item.label).encode())
            bar.update()
    return PortableSet(data, limit, len(images), digest.hexdigest())


def _found(name: str, entry: DataEntry, source: str, folder: Path) -> FoundInput:
    data = anchored(source, folder)
    if not entry.parts:
        return FoundInput(source, (_part(name, data, entry.limit),))
    location = split_options(data)[0]
    if entry.part_column and not Path(location).is_dir():
        tables = (f"{data}#{entry.part_column}={Path(part).parts[0]}" for part in entry.parts)
        return FoundInput(source, tuple(_part(name, table, entry.limit) for table in tables))
    require(Path(location).is_dir(), f"{name} must be a folder that holds {some(entry.parts, 2)}; found {source}.")
    if absent := [part for part in entry.parts if not Path(location, part).exists()]:
        return FoundInput(source, missing=f"{source} lacks {some(absent, 3)}.")
    paths = (f"{Path(location, part)}{data[len(location) :]}" for part in entry.parts)
    return FoundInput(source, tuple(_part(name, path, entry.limit) for path in paths))


def find_data(name: str, entry: DataEntry, given: str | None, folder: Path) -> FoundInput:
    """A fault in what the user gave is an error. A default that cannot be had is only missing."""
    if given is not None:
        return _found(name, entry, given, Path.cwd())
    if not entry.source:
        return FoundInput(None, missing=f"It has no default source: give --data {name}=DATA.")
    try:
        return _found(name, entry, entry.source, folder)
    except InputError as error:
        return FoundInput(entry.source, missing=f"{error} To use another copy, give --data {name}=DATA.")
