"""Finding each image's mask: in a column, or in a folder."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np

from skindeep.core.errors import InputError, require, some
from skindeep.data.cells import as_texts
from skindeep.data.sources.base import Files, Item, Raw, Source
from skindeep.data.sources.locate import Locator, is_file, stem_of, tidy_path
from skindeep.data.sources.manifest import Manifest

_MASK_SUFFIX = re.compile(r"[-_. ](mask|seg|segmentation|gt)$", re.IGNORECASE)


class Masks(Protocol):
    def attach(self, items: Iterator[Item], rows: np.ndarray) -> Iterator[Item]: ...


def _with_mask(item: Item, mask: Raw | None, sought: str) -> Item:
    is_skipped = isinstance(item.raw, Path) and not is_file(item.raw)
    if (mask is None or (isinstance(mask, bytes) and not mask)) and not is_skipped:
        raise InputError(f"{item.name} has no mask {sought}. Add one, or leave the image out.")
    return item._replace(mask=mask)


class StoredMasks:
    def __init__(self, source: Source, column: str) -> None:
        self._source, self._column = source, column

    def attach(self, items: Iterator[Item], rows: np.ndarray) -> Iterator[Item]:
        for item, (_, mask) in zip(items, self._source.pictures(self._column, rows), strict=True):
            yield _with_mask(item, mask, f"in the column {self._column!r}")


class ListedMasks:
    """A column of paths, which count from the first of `roots` that has the file."""

    def __init__(self, source: Source, column: str, roots: list[Path]) -> None:
        self._source, self._column, self._locators = source, column, list(map(Locator, roots))

    def attach(self, items: Iterator[Item], rows: np.ndarray) -> Iterator[Item]:
        for item, typed in zip(items, as_texts(self._source.cells(self._column, rows)), strict=True):
            found = (locator.root / name for locator in self._locators if typed and (name := locator.find(typed)))
            sought = f"at {self._locators[0].root / typed}" if typed else f"in the column {self._column!r}"
            yield _with_mask(item, next(found, None), sought)


def _is_within(few: list[str], many: list[str]) -> bool:
    remaining = iter(many)
    return all(part in remaining for part in few)


class MaskFolder:
    """Masks named as their images are, but for the extension and a suffix such as `_mask`."""

    def __init__(self, typed: str, base: Path) -> None:
        path = Path(tidy_path(typed)).expanduser()
        in_classes = [] if path.is_absolute() else [child / path for child in sorted(base.glob("[!.]*/"))]
        folders = [folder for folder in (base / path, path, base.absolute().parent / path) if folder.is_dir()][:1]
        in_classes = [folder for folder in in_classes if folder.is_dir() and path.name not in ("", "..")]
        prefixed = [(folder, list[str]()) for folder in folders if folder == base / path or not in_classes]
        prefixed = prefixed or [(folder, [folder.relative_to(base).parts[0]]) for folder in in_classes]
        require(prefixed, f"#mask={typed} names neither a column nor a folder: {base / path} does not exist.")

        self._where, self.files = prefixed[0][0], set[str]()
        self._by_stem: dict[str, list[tuple[list[str], Path]]] = defaultdict(list)
        self._owners: dict[Path, str] = {}
        for folder, prefix in prefixed:
            real = folder.resolve()
            among_images = base.resolve().is_relative_to(real)
            for name in Locator(folder).images_in("", deep=True):
                *parents, stem = stem_of(name).split("/")
                # As in `1.jpg.png`, and `1_mask.png`.
                stems = {stem_of(_MASK_SUFFIX.sub("", stem))} | {stem}
                if among_images and not _MASK_SUFFIX.search(stem):
                    continue
                self.files.add(os.path.join(real, name))  # noqa: PTH118
                for key in stems:
                    self._by_stem[key].append(([*prefix, *parents], folder / name))

    def _find(self, name: str) -> Path | None:
        *parents, stem = stem_of(tidy_path(name)).split("/")
        ranked = defaultdict(list)
        for folders, path in self._by_stem.get(stem, ()):
            if _is_within(folders, parents) or _is_within(parents, folders):
                ranked[min(len(folders), len(parents)), -len(folders)].append(path)
        if not ranked:
            return None
        mask, *others = ranked[max(ranked)]
        require(not others, f"Several masks fit {name}: {some([mask, *others])}. Keep one, or list them in a column.")
        owner = self._owners.setdefault(mask, name)
        require(owner == name, f"{mask} fits both {owner} and {name}. Lay the masks out in folders as the images are.")
        return mask

    def attach(self, items: Iterator[Item], rows: np.ndarray) -> Iterator[Item]:
        return (_with_mask(item, self._find(item.name), f"of that name in {self._where}") for item in items)


def _folder_of(location: str) -> Path:
    path = Path(location).expanduser()
    return path if path.is_dir() else path.parent


def open_masks(source: Source, location: str, name: str, rows: np.ndarray) -> Masks:
    if name in source.picture_columns:
        return StoredMasks(source, name)
    if column := source.find_column(name):
        roots = [source.locator.root] if isinstance(source, Manifest) else []
        masks: Masks = ListedMasks(source, column, [_folder_of(location), *roots])
    else:
        masks = MaskFolder(name, _folder_of(location))
    if isinstance(source, Files | Manifest):  # nothing is read, so a missing mask can be found before any work
        deque(masks.attach(source.stream(rows), rows), 0)
    return masks


def mask_files(name: str | None, root: Path) -> set[str]:
    with suppress(InputError):  # it may name a column
        return set() if name is None else MaskFolder(name, root).files
    return set()
