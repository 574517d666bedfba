"""A folder of class folders."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skindeep.core.errors import InputError, require, some
from skindeep.data.cells import clean_name
from skindeep.data.files import looks_like_image
from skindeep.data.sources.base import Files, Label, check_rows
from skindeep.data.sources.splits import split_folders

# With some that Pillow cannot read, so that they are reported rather than passed over.
_IMAGE = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgp]m|avif|jp2|hei[cf]|dcm)$", re.IGNORECASE)
_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin"}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
    # A file comes before the links to it.
    return sorted(kept, key=lambda entry: (entry.is_symlink(), entry.name))


def _is_image(entry: os.DirEntry[str]) -> bool:
    if entry.is_file():
        return bool(_IMAGE.search(entry.name)) or looks_like_image(Path(entry))
    is_broken_link = entry.is_symlink() and not Path(entry).exists()
    return is_broken_link and bool(_IMAGE.search(entry.name))


def _walk(folder: Path, prefix: str, seen: set[str]) -> Iterator[str]:
    for entry in _entries(folder):
        real = os.path.realpath(entry) if entry.is_symlink() else entry.path
        if real in seen:
            continue
        seen.add(real)
        if entry.is_dir():
            yield from _walk(Path(real), f"{prefix}{entry.name}/", seen)
        elif _is_image(entry):
            yield prefix + entry.name


def read_folder(root: Path) -> Files:
    entries = _entries(root)
    classes = {entry.name: Path(entry).resolve() for entry in entries if entry.is_dir()}
    if splits := split_folders(list(classes)):
        raise InputError(f"{root} holds splits, not classes. Pass one of them: {some(root / s for s in splits)}.")

    names: list[str] = []
    labels: list[Label] = []
    # A link back up, or across to another class, must not bring in that class's images.
    fence = [str(folder) for folder in (root.resolve(), *root.resolve().parents, *classes.values())]
    for name, folder in classes.items():
        found = list(_walk(folder, f"{name}/", set(fence)))
        names += found
        labels += [clean_name(name)] * len(found)
        check_rows(len(names), root)

    loose = [entry.name for entry in entries if not entry.is_dir() and _is_image(entry)]
    if not names and loose and all(re.match(r"n\d{8}(?!\d)", name) for name in loose):
        return Files(root, loose, [name[:9] for name in loose])
    require(names, f"{root} holds no class folders with images. Lay it out as CLASS/IMAGE, or pass a CSV manifest.")
    source = Files(root, names, labels)
    if loose:
        source.warnings = [
            f"{len(loose)} image(s) in {root} lie outside any class folder and are left out: {some(loose)}."
        ]
    return source
