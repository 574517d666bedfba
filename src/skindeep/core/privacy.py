"""Pages and summaries get passed on, so they hold no absolute path and no subject's id."""

import os
import re
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from skindeep.core.pseudonyms import each_text, pseudonyms

T = TypeVar("T")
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

    Names that hold a subject's id go first, while they are whole.
    """
    return each_text(pseudonyms().hide(content), cache(_without_paths))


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
