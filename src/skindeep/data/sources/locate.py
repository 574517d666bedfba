"""Finding the file that a table names."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from skindeep.core.errors import require, some

# With some that cannot be read, so that they are reported rather than passed over.
IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|bmp|gif|tiff?|p[bgp]m|avif|jp2|hei[cf]|dcm|dicom)$", re.IGNORECASE)


def tidy_path(typed: str) -> str:
    return typed.replace("\\", "/").removeprefix("./")


def stem_of(name: str) -> str:
    return IMAGE_SUFFIX.sub("", unicodedata.normalize("NFC", name))


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (unlike Path.is_file, it never raises on an overlong name)


class Locator:
    """With `searches`, a bare name may lie in any subfolder of the root."""

    def __init__(self, root: Path, searches: bool = False) -> None:
        self.root, self._searches = root, searches
        self._listings: dict[tuple[str, bool], dict[str, list[str]]] = {}

    def find(self, typed: str) -> str | None:
        """The spelling under which the file exists: ids lack the extension, and systems store accents differently."""
        name = tidy_path(typed)
        forms = () if name.isascii() else (unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
        if found := next((spelling for spelling in (name, *forms) if is_file(self.root / spelling)), None):
            return found
        alike = self._with_stem(name)
        if IMAGE_SUFFIX.search(name):
            alike = [found for found in alike if found.lower().endswith(PurePosixPath(name).suffix.lower())]
        require(len(alike) < 2, f"{name!r} fits several files in {self.root}: {some(alike)}. Write the one in full.")
        return alike[0] if alike else None

    def has(self, typed: str) -> bool:
        return is_file(self.root / tidy_path(typed)) or bool(self._with_stem(tidy_path(typed)))

    def _with_stem(self, name: str) -> list[str]:
        folder, slash, base = name.rpartition("/")
        found = self._listing(folder + slash, False).get(stem_of(base), [])
        return self._listing("", True).get(stem_of(base), []) if self._searches and not (found or slash) else found

    def _listing(self, prefix: str, deep: bool) -> dict[str, list[str]]:
        if (prefix, deep) not in self._listings:
            listing = defaultdict(list)
            for name in sorted(self.images_in(prefix, deep)):
                listing[stem_of(name.rpartition("/")[2])].append(name)
            self._listings[prefix, deep] = listing
        return self._listings[prefix, deep]

    def images_in(self, prefix: str, deep: bool) -> Iterator[str]:
        pending = [prefix]
        while pending:
            prefix = pending.pop()
            try:
                entries = [entry for entry in os.scandir(self.root / prefix) if not entry.name.startswith(".")]
            except (OSError, ValueError):
                continue
            for entry in entries:
                if deep and entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif IMAGE_SUFFIX.search(entry.name):
                    yield prefix + entry.name
