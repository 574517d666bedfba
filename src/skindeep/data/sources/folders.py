"""A folder of images, labelled by its class folders or by a metadata file."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from skindeep.core.errors import InputError, require, some
from skindeep.data.cells import clean_name
from skindeep.data.files import looks_like_image
from skindeep.data.labels import Label
from skindeep.data.sources.base import Choices, Files, Source, check_rows
from skindeep.data.sources.locate import IMAGE_SUFFIX
from skindeep.data.sources.metadata import METADATA_FILES, UnfitMetadataError, read_described
from skindeep.data.sources.splits import refuse_split_folders

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "dicomdir"}
Entry = os.DirEntry[str]


def _entries(folder: str | Path) -> list[Entry]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
    # A file comes before the links to it.
    return sorted(kept, key=lambda entry: (entry.is_symlink(), entry.name))


def _is_broken_link(entry: Entry) -> bool:
    return entry.is_symlink() and not os.path.exists(entry)  # noqa: PTH110 (a loop of links counts too)


def _is_folder(entry: Entry) -> bool:
    return not _is_broken_link(entry) and entry.is_dir()


def _is_wanted(entry: Entry) -> bool:
    if _is_broken_link(entry):
        return bool(IMAGE_SUFFIX.search(entry.name))
    is_named = IMAGE_SUFFIX.search(entry.name) or entry.name.lower() in METADATA_FILES
    return entry.is_file() and bool(is_named or looks_like_image(Path(entry)))


def _walk(folder: str, prefix: str, fence: set[str]) -> Iterator[tuple[str, str]]:
    """Each file's name and path, depth first. Recursion would limit how deep folders may nest."""
    pending, seen = [(prefix, iter(_entries(folder)))], set()
    while pending:
        prefix, entries = pending[-1]
        entry = next(entries, None)
        if entry is None:
            pending.pop()
            continue
        real = os.path.realpath(entry) if entry.is_symlink() else entry.path
        if real in seen or real in fence:
            continue
        seen.add(real)
        if _is_folder(entry):
            pending.append((f"{prefix}{entry.name}/", iter(_entries(real))))
        elif _is_wanted(entry):
            yield prefix + entry.name, entry.path


def _list(root: Path, is_mask: Callable[[str], bool], labelled: bool) -> list[str]:
    above = {str(folder) for folder in (root.resolve(), *root.resolve().parents)}
    entries = _entries(root.resolve())
    classes = {entry.name: os.path.realpath(entry) for entry in entries if _is_folder(entry)}
    classes = {name: folder for name, folder in classes.items() if folder not in above}
    names = [entry.name for entry in entries if not _is_folder(entry) and _is_wanted(entry) and not is_mask(entry.path)]
    if labelled and not any(name.lower() in METADATA_FILES for name in names):
        refuse_split_folders(root, classes)
    # A link back up, or across to another class, must not bring in that class's images.
    fence = above | set(classes.values())
    for name, folder in classes.items():
        names += [found for found, path in _walk(folder, f"{name}/", fence) if not is_mask(path)]
        check_rows(len(names), root)
    return names


def read_folder(root: Path, choices: Choices, is_mask: Callable[[str], bool]) -> Source:
    found = _list(root, is_mask, choices.labelled)
    tables = [name for name in found if name.rpartition("/")[2].lower() in METADATA_FILES]
    names = [name for name in found if name.rpartition("/")[2].lower() not in METADATA_FILES]
    try:
        if described := read_described(root, tables, names, choices):
            return described
        notes = []
    except UnfitMetadataError as error:
        if choices.image or choices.label or (choices.labelled and not any("/" in name for name in names)):
            raise
        notes = [f"{error} It is ignored, and the subfolders are the classes."]
    require(not (choices.image or choices.label), f"#image= and #label= choose columns of a table, and {root} is none.")
    source = _by_class_folder(root, names) if choices.labelled else Files(root, names, [""] * len(names))
    source.warnings = [*notes, *source.warnings]
    return source


def _by_class_folder(root: Path, found: list[str]) -> Files:
    names, loose = [name for name in found if "/" in name], [name for name in found if "/" not in name]
    if not names and loose and all(re.match(r"n\d{8}(?!\d)", name) for name in loose):
        return Files(root, loose, [name[:9] for name in loose])
    if not names:
        raise InputError(
            f"{root} holds no class folders with images. Lay it out as CLASS/IMAGE, or label its images in a "
            "metadata.csv with the columns file_name and label."
        )
    classes = {folder: clean_name(folder) for folder in {name.partition("/")[0] for name in names}}
    refuse_split_folders(root, sorted(classes))
    labels: list[Label] = [classes[name.partition("/")[0]] for name in names]
    source, notes = Files(root, names, labels), []
    if loose:
        notes.append(f"{len(loose)} image(s) in {root} lie outside any class folder and are left out: {some(loose)}.")
    if masks := [name for name in names if "/masks/" in name]:
        notes.append(f"{len(masks)} file(s) such as {masks[0]} are read as images. If they are masks, add #mask=masks.")
    source.warnings = notes
    return source
