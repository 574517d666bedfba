"""Finding the file that a table names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from skindeep.core.errors import InputError, require, some

# With some that cannot be read, so that they are reported rather than passed over.
IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgp]m|avif|jp2|hei[cf]|dcm|dicom)$", re.IGNORECASE)
ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9]*:/")  # with a drive or a URL's scheme


def tidy_path(typed: str) -> str:
    return typed.replace("\\", "/").removeprefix("./")


def stem_of(name: str) -> str:
    return IMAGE_SUFFIX.sub("", unicodedata.normalize("NFC", name))


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (unlike Path.is_file, it never raises on an overlong name)


def images_in(folder: Path, deep: bool) -> Iterator[str]:
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError, ValueError):
            for entry in [entry for entry in os.scandir(folder / prefix) if not entry.name.startswith(".")]:
                if deep and entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif IMAGE_SUFFIX.search(entry.name):
                    yield prefix + entry.name


class Locator:
    """With `searches`, a bare name may lie in any subfolder of the root, and a path may be another machine's."""

    def __init__(self, root: Path, searches: bool = False) -> None:
        self.root, self._searches = root, searches
        self._listings: dict[tuple[str, bool], dict[str, list[str]]] = {}
        self._owners: dict[str, str] = {}

    def find(self, typed: str) -> str | None:
        name = tidy_path(typed)
        found = self._fitting(name)
        moved = [] if found or not self._searches else self._by_ending(name)
        require(
            len(found + moved) < 2, f"{name!r} fits several files in {self.root}: {some(found + moved)}. Write more."
        )
        if moved and (owner := self._owners.setdefault(moved[0], name)) != name:
            raise InputError(f"{owner!r} and {name!r} both end as {self.root / moved[0]}. Keep their folders apart.")
        return next(iter(found + moved), None)

    def has(self, typed: str) -> bool:
        return bool(self._fitting(tidy_path(typed)))

    def _fitting(self, name: str, deep: bool = False) -> list[str]:
        """The spellings under which the file exists: ids lack the extension, and systems store accents differently."""
        forms = () if name.isascii() else (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        if found := [spelling for spelling in (name, *forms) if is_file(self.root / spelling)][:1]:
            return found
        folder = name[: name.rfind("/") + 1]
        if (folder, deep) not in self._listings:
            listing = self._listings[folder, deep] = defaultdict(list)
            for image in sorted(images_in(self.root / folder, deep)):
                listing[stem_of(image.rpartition("/")[2])].append(folder + image)
        suffix = typed[0].lower() if (typed := IMAGE_SUFFIX.search(name)) else ""
        alike = self._listings[folder, deep].get(stem_of(name.removeprefix(folder)), [])
        return [image for image in alike if image.lower().endswith(suffix)]

    def _by_ending(self, name: str) -> list[str]:
        # Label Studio writes local files as `?d=PATH`, and puts eight hex digits before an upload's name.
        plain = unquote(name.replace("?d=", "").partition("?")[0])
        for spelling in dict.fromkeys((name, plain, re.sub(r"/[0-9a-f]{8}-(?=[^/]+$)", "/", plain))):
            parts = [part for part in spelling.split("/") if part not in ("", ".", "..") and not part.endswith(":")]
            # The longest ending whose folder is there decides, so that a missing `cat/1.png` is never `dog/1.png`.
            start = next((n for n in range(len(parts) - 1) if self._has_folder(parts[n:-1])), len(parts) - 1)
            anywhere = start == len(parts) - 1 and (start == 0 or bool(ABSOLUTE.match(name)))
            found = self._fitting("/".join(parts[start:]), anywhere)
            shared = [sum(takewhile(bool, map(eq, parts[-2::-1], image.split("/")[-2::-1]))) for image in found]
            if found:
                return [image for image, length in zip(found, shared, strict=True) if length == max(shared)]
        return []

    def _has_folder(self, parts: list[str]) -> bool:
        return os.path.isdir(self.root.joinpath(*parts))  # noqa: PTH112
