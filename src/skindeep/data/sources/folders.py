"""A folder of images, labelled by its class folders or by a metadata file."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skindeep.core.errors import require, some
from skindeep.data.cells import clean_name
from skindeep.data.files import looks_like_image
from skindeep.data.sources.base import Choices, Files, Source, check_rows
from skindeep.data.sources.locate import IMAGE_SUFFIX, is_file
from skindeep.data.sources.masks import mask_files, masks_among
from skindeep.data.sources.metadata import METADATA_FILES, read_described
from skindeep.data.sources.sheets import NoImagesListedError
from skindeep.data.sources.splits import refuse_split_folders

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "$recycle.bin", "dicomdir"}
Entry = os.DirEntry[str]


def _entries(folder: str | Path) -> list[Entry]:
    with os.scandir(folder) as entries:
        kept = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _CLUTTER]
    # A file comes before the links to it.
    return sorted(kept, key=lambda entry: (entry.is_symlink(), entry.name))


def _is_folder(entry: Entry) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112 (links may form a loop)


def _is_wanted(entry: Entry) -> bool:
    is_named = bool(IMAGE_SUFFIX.search(entry.name)) or entry.name.lower() in METADATA_FILES
    if entry.is_symlink() and not is_file(Path(entry)):  # a broken link is reported, as a missing file is
        return is_named and not os.path.exists(entry)  # noqa: PTH110
    return entry.is_file() and (is_named or looks_like_image(Path(entry)))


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


def _list(root: Path, masks: set[Path], labelled: bool) -> tuple[list[str], list[str]]:
    """The files, and the folders that hold only files of other kinds."""
    above = {str(folder) for folder in (root.resolve(), *root.resolve().parents)}
    entries = _entries(root.resolve())
    classes = {entry.name: os.path.realpath(entry) for entry in entries if _is_folder(entry)}
    classes = {name: folder for name, folder in classes.items() if folder not in above}
    found, barren = [(entry.name, entry.path) for entry in entries if not _is_folder(entry) and _is_wanted(entry)], []
    if labelled and not any(name.lower() in METADATA_FILES for name, _ in found):
        refuse_split_folders(root, classes)
    # A link back up, or across to another class, must not bring in that class's images.
    fence = above | set(classes.values())
    for name, folder in classes.items():
        found += (own := list(_walk(folder, f"{name}/", fence)))
        barren += [name] if not own and _entries(folder) else []
        check_rows(len(found), root)
    return [name for name, path in found if not masks or Path(path) not in masks], barren


def read_folder(root: Path, choices: Choices) -> Source:
    found, barren = _list(root, mask_files(choices.mask, root), choices.labelled)
    tables = [name for name in found if name.rpartition("/")[2].lower() in METADATA_FILES]
    names, notes = [name for name in found if name.rpartition("/")[2].lower() not in METADATA_FILES], []
    masks = masks_among(root, names)
    names = [name for name in names if name not in masks]
    try:
        source: Source | None = read_described(root, tables, names, choices)
    except NoImagesListedError as error:
        if choices.image or choices.label or (choices.labelled and not any("/" in name for name in names)):
            raise
        source, notes = None, [f"{error} It is ignored, and the subfolders are the classes."]
    if source is None:
        require(not (choices.image or choices.label), f"#image= and #label= choose a table's columns; {root} is none.")
        source = _by_class_folder(root, names) if choices.labelled else Files(root, names, [""] * len(names))
        notes += [f"These folders of {root} hold no images, so they are no classes: {some(barren)}."] if barren else []
    if masks and choices.mask is None:
        notes.append(f"{len(masks)} mask(s) in {root}, such as {min(masks)}, are left out. #mask= puts them to use.")
    source.warnings = [*notes, *source.warnings]
    return source


def _by_class_folder(root: Path, found: list[str]) -> Files:
    names, loose = [name for name in found if "/" in name], [name for name in found if "/" not in name]
    if not names and loose and all(re.match(r"n\d{8}(?!\d)", name) for name in loose):
        return Files(root, loose, [name[:9] for name in loose])
    require(
        names,
        f"{root} holds no class folders with images. Lay it out as CLASS/IMAGE, or label its images in a "
        "metadata.csv with the columns file_name and label.",
    )
    classes = {folder: clean_name(folder) for folder in {name.partition("/")[0] for name in names}}
    refuse_split_folders(root, sorted(classes))
    source = Files(root, names, [classes[name.partition("/")[0]] for name in names])
    if loose:
        source.note(f"{len(loose)} image(s) in {root} lie outside any class folder and are left out: {some(loose)}.")
    return source
