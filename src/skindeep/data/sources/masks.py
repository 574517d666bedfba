"""Finding each image's masks: in a column, in a folder, or among the images."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skindeep.core.errors import InputError, require, some
from skindeep.data.cells import as_texts
from skindeep.data.masks import background_of, have_one_size, looks_like_mask
from skindeep.data.sampling import spread
from skindeep.data.sources.base import Item, Raw, Source
from skindeep.data.sources.locate import Locator, images_in, is_file, stem_of, tidy_path

_WORD = "(?:mask|seg|segmentation|gt|trimap)"
# As in `1_mask`, `mask_1`, and `1_mask_2` for an image's further masks.
_MARK = re.compile(rf"[-_. ]{_WORD}(?P<number>[-_ ]?\d+)?$|(?<![^/]){_WORD}[-_](?=[^/]*$)", re.IGNORECASE)
_MASK_FOLDER = re.compile(rf"(?<![^/])(?:{_WORD}s?|ground[-_ ]?truth|annotations?)/", re.IGNORECASE)
_IMAGE_MARK = re.compile(r"(?<![^/])(?:image|img)s?[-_/]|[-_ ](?:image|img)$", re.IGNORECASE)


class Masks(NamedTuple):
    # Each of these rows' items, with the masks that were found for it.
    find: Callable[[Iterator[Item], np.ndarray], Iterable[tuple[Item, Sequence[Raw]]]]
    where: str
    background: float = 0

    def attach(self, items: Iterator[Item], rows: np.ndarray) -> Iterator[Item]:
        for item, masks in self.find(items, rows):
            is_skipped = isinstance(item.raw, Path) and not is_file(item.raw)
            require(masks or is_skipped, f"{item.name} has no mask in {self.where}. Add one, or leave the image out.")
            yield item._replace(masks=masks, mask_background=self.background)


def _in_column(
    source: Source, column: str, locators: list[Locator], items: Iterator[Item], rows: np.ndarray
) -> Iterable[tuple[Item, Sequence[Raw]]]:
    def find(typed: str) -> list[Raw]:
        if whole := [locator.root / name for locator in locators if typed and (name := locator.find(typed))]:
            return [whole[0]]
        parts = [find(part) for part in typed.split("|")] if "|" in typed else []
        return [part[0] for part in parts] if all(parts) else []

    if column in source.picture_columns:
        stored = (mask for _, mask in source.pictures(column, rows))
        return zip(items, ([] if isinstance(mask, bytes) and not mask else [mask] for mask in stored), strict=True)
    return zip(items, map(find, as_texts(source.cells(column, rows))), strict=True)


def _unmarked(name: str) -> set[str]:
    """The stems of the images that a mask of this name may belong to."""
    return {stem_of(_MARK.sub(kept, stem_of(name), 1)) for kept in ("", r"\g<number>")}  # as in `1.jpg_mask.png`


def _is_within(few: list[str], many: list[str]) -> bool:
    remaining = iter(many)
    return all(part in remaining for part in few)


def masks_among(root: Path, names: list[str]) -> set[str]:
    """The files whose names make them another's mask, in those folders where they look the part."""
    stems = Counter(map(stem_of, names))
    marked = [name for name in names if _MASK_FOLDER.search(name) or _MARK.search(stem_of(name))]
    images = {*stems, *(_IMAGE_MARK.sub("", stem) for stem in stems)} if marked else set()
    masks = {name for name in marked if (_unmarked(_MASK_FOLDER.sub("", name)) - {stem_of(name)}) & images}
    # `1.png` beside `1.jpg` may as well be another picture, as in a download. Such a one has a size of its own.
    namesakes = {stem_of(name): name for name in names if stems[stem_of(name)] > 1 and not name.endswith(".png")}
    unmarked = (name for name in names if name.endswith(".png") and stem_of(name) in namesakes)
    masks |= {name for name in unmarked if have_one_size(root / name, root / namesakes[stem_of(name)])}
    # A folder `masks` is a class, unless it has one file for each image of several other classes.
    flat = {name for name in marked if _MASK_FOLDER.match(name)}
    if flat and len({name.partition("/")[0] for name in set(names) - flat}) > 1:
        own, others = (sorted(min(_unmarked(n.rpartition("/")[2])) for n in part) for part in (flat, set(names) - flat))
        masks |= flat if own == others else set()
    parts = [list(part) for _, part in groupby(sorted(masks), lambda name: name[: name.find("/") + 1])]
    tried = ([looks_like_mask(root / name) for name in part[:: 1 + len(part) // 5]] for part in parts)
    return {name for part, looks in zip(parts, tried, strict=True) if np.mean(looks) >= 0.5 for name in part}


class MaskFolder:
    """Masks named as their images are, but for the extension and a mark such as `_mask`."""

    def __init__(self, typed: str, base: Path) -> None:
        path = Path(tidy_path(typed)).expanduser()
        in_classes = [] if path.is_absolute() else [child / path for child in sorted(base.glob("[!.]*/"))]
        folders = [folder for folder in (base / path, path, base.absolute().parent / path) if folder.is_dir()][:1]
        in_classes = [folder for folder in in_classes if folder.is_dir() and path.name not in ("", "..")]
        prefixed = [(folder, list[str]()) for folder in folders if folder == base / path or not in_classes]
        prefixed = prefixed or [(folder, [folder.relative_to(base).parts[0]]) for folder in in_classes]
        require(prefixed, f"#mask={typed} names neither a column nor a folder: {base / path} does not exist.")

        self.where, self.files = prefixed[0][0], set[Path]()
        self._by_stem: dict[str, list[tuple[list[str], Path]]] = defaultdict(list)
        self._owners: dict[Path, str] = {}
        for folder, prefix in prefixed:
            real, names = folder.resolve(), list(images_in(folder, deep=True))
            for name in masks_among(folder, names) if base.resolve().is_relative_to(real) else names:
                self.files.add(real / name)
                *parents, stem = stem_of(name).split("/")
                for key in {stem, *_unmarked(stem)}:
                    self._by_stem[key].append(([*prefix, *parents], folder / name))

    def of_image(self, name: str) -> list[Path]:
        *parents, stem = stem_of(tidy_path(name)).split("/")
        ranked = defaultdict(list)
        for folders, path in self._by_stem.get(stem) or self._by_stem.get(_IMAGE_MARK.sub("", stem), []):
            if _is_within(folders, parents) or _is_within(parents, folders):
                ranked[min(len(folders), len(parents)), -len(folders)].append(path)
        masks = sorted(ranked[max(ranked)]) if ranked else []
        numbers = {mark and mark["number"] for mark in (_MARK.search(stem_of(mask.name)) for mask in masks)}
        are_parts = len(numbers) == len(masks) and len({mask.parent for mask in masks}) < 2
        require(are_parts, f"Several masks fit {name}: {some(masks)}. Keep one, or list them in a column.")
        for mask in masks:
            owner = self._owners.setdefault(mask, name)
            require(owner == name, f"{mask} fits both {owner} and {name}. Lay the masks out as the images are.")
        return masks

    def find(self, items: Iterator[Item], rows: np.ndarray) -> Iterable[tuple[Item, Sequence[Raw]]]:
        return ((item, self.of_image(item.name)) for item in items)


def open_masks(source: Source, path: Path, name: str, rows: np.ndarray, background: float | None) -> Masks:
    base = path if path.is_dir() else path.parent
    if column := name if name in source.picture_columns else source.find_column(name):
        locators = [Locator(base), *([source.locator] if source.locator else [])]
        masks = Masks(partial(_in_column, source, column, locators), f"the column {column!r}")
    else:
        folder = MaskFolder(name, base)
        masks = Masks(folder.find, str(folder.where))
    if source.locator:  # a set of files: nothing is read, so a missing mask can be found before any work
        deque(masks.attach(source.stream(rows), rows), 0)
    if background is None:
        rows = rows[spread(len(rows))]
        background = background_of(((i.name, i.masks) for i in masks.attach(source.stream(rows), rows)), str(path))
    return masks._replace(background=background)


def mask_files(name: str | None, root: Path) -> set[Path]:
    with suppress(InputError):  # it may name a column
        return set() if name is None else MaskFolder(name, root).files
    return set()
