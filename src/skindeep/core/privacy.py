"""Pages and summaries get passed on, so they hold no absolute path and no subject's id."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

from skindeep.core.folders import write_json
from skindeep.core.names import name_key

T = TypeVar("T")
SUBJECTS_FILE = "subjects.json"
# Where an absolute path may begin: not within a word, a relative path or a URL.
_ROOT = re.compile(r"(?:(?<![\w./\\~*)\]-])|(?<=\w\.))(?:(?:file://)?/(?![/\s])|[A-Za-z]:[/\\]|\\\\(?=\w))")
# Folders that are known by their form, though they may be on another machine.
_FOREIGN = re.compile(r"(?:/(?:home|Users|mnt|media|Volumes|tmp)/|[A-Za-z]:[/\\]|\\\\)(?:[^\s/\\#,;]+[/\\]+)*")


def short_path(path: str | os.PathLike[str]) -> str:
    """For a value that is one path, of this machine or another. Within other text, use `without_paths`."""
    location, mark, options = without_paths(os.fspath(path)).partition("#")
    return (PureWindowsPath(location).name if _ROOT.match(location) else location) + mark + options


def without_paths(content: T) -> T:
    """A text, or JSON, with each absolute path counted from the working folder or, outside it, cut to its last name.

    Keys stay, since rules and programs name them.
    """
    return _each_text(content, cache(_without_paths))


def _without_paths(text: str) -> str:
    if not _ROOT.search(text):
        return text
    here, kept, done = f"{Path.cwd()}{os.sep}", [], 0
    for root in _ROOT.finditer(text):
        if root.start() >= done:
            rest = text[root.start() :].removeprefix("file://")
            is_near = rest.startswith(here) and Path(here).name
            if length := len(here) if is_near else _folders_length(rest):
                kept.append(text[done : root.start()])
                done = len(text) - len(rest) + length
    return "".join([*kept, text[done:]])


def _folders_length(text: str) -> int:
    """Names may hold spaces, and a label such as /m/01yrx is no path, so the file system says where the folders end."""
    known = _FOREIGN.match(text)
    ends = (found.end() for found in re.finditer(r"(?<=.)[/\\]+(?=[^\s#])", text[:4096]))
    folders = (end for end in ends if os.path.isdir(text[:end]))  # noqa: PTH112 (Path raises on a long text)
    return max([known.end() if known else 0, *folders])


def _each_text(content: Any, change: Callable[[str], str]) -> Any:
    if isinstance(content, dict):
        return {key: _each_text(value, change) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_each_text(item, change) for item in content]
    return change(content) if isinstance(content, str) else content


class Pseudonyms:
    """A number for each subject, and another name for each file whose own name holds its subject's id."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._ids: dict[int, str] = {}
        self._aliases: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._numbers)

    def add(self, ids: Iterable[str], files: Iterable[str] = ()) -> list[int]:
        """The number of each id. `files` are the names of the same images, in the same order."""
        ids = [str(one) for one in ids]
        numbers = {}
        for key, one in sorted((name_key(one), one) for one in set(ids)):
            numbers[one] = self._numbers.setdefault(key, len(self._numbers))
            self._ids.setdefault(numbers[one], one)
        for one, file in zip(ids, files, strict=False):
            if _holds(file, one):
                self._aliases.setdefault(file, f"subject {numbers[one]}, file {len(self._aliases)}")
        return [numbers[one] for one in ids]

    def alias(self, file: str) -> str:
        return self._aliases.get(file, file)

    def hide(self, content: T) -> T:
        """A text, or JSON, without those files' names and without absolute paths."""
        lengths = set(map(len, self._aliases))

        def hidden(text: str) -> str:
            starts = (found.start() for found in re.finditer(r"(?<![^\W_])", text))
            named = {text[start : start + length] for start in starts for length in lengths} & self._aliases.keys()
            for file in sorted(named, key=len, reverse=True):
                text = text.replace(file, self._aliases[file])
            return _without_paths(text)

        return _each_text(content, cache(hidden))

    def write(self, folder: Path, **more: object) -> None:
        """The one file that holds ids. Without subjects there is none."""
        if self:
            files = {alias: file for file, alias in self._aliases.items()}
            write_json(folder / SUBJECTS_FILE, {"subjects": self._ids, "files": files, **more})


def _holds(file: str, subject: str) -> bool:
    """Whatever the case, the separators and the leading zeros; a long number within the id is enough."""
    if re.fullmatch(r"(item|row) \d+", file):
        return False
    parts = [subject, *re.findall(r"\d{4,}", subject)]
    name = _spelling(file)
    return any(_spelling(part) in name or (len(part) >= 4 and part in file) for part in parts)


def _spelling(text: str) -> str:
    """Numbers are fenced, so that 7 is not found in 17."""
    runs = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return "".join(f"<{run.lstrip('0')}>" if run.isdigit() else run for run in runs) or text
