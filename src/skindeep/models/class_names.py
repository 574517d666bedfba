"""The `--classes` file: a model's class names in the order of its outputs."""

import csv
import io
import json
import os
import re
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from skindeep.core.errors import InputError, blame_input, require, some, unknown
from skindeep.core.folders import PathLike
from skindeep.core.imagenet import imagenet_offset
from skindeep.core.names import name_key
from skindeep.core.specs import read_text

MAX_BYTES = 64 << 20


def read_classes(source: PathLike | Sequence[str] | Mapping[Any, Any]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        require(not isinstance(source, Set), "classes must be in the order of the model's outputs, and a set has none.")
        return _names(source, "classes")
    path = Path(source).expanduser()
    text = read_text(path, MAX_BYTES).strip()
    if path.suffix.lower() == ".csv":
        return _names(_csv_lines(text, path), path)
    if path.suffix.lower() != ".json":
        return _names(_unnumbered([line for line in text.splitlines() if line.strip()]), path)
    with blame_input(f"Cannot read {path} as a JSON list or map of class names"):
        content = json.loads(text)
    require(isinstance(content, list | dict), f"{path} must hold a list of names, or a map between indices and names.")
    return _names(content, path)


def find_name(name: str, classes: Sequence[str], kind: str) -> int:
    """As labels are matched: the whole name, or else another spelling of it or of one of its synonyms."""
    found = [index for index, known in enumerate(classes) if known == name] or [
        index for index, known in enumerate(classes) if name_key(name) in map(name_key, [known, *known.split(",")])
    ]
    if not found:
        raise unknown(kind, name, classes)
    require(len(found) == 1, f"{kind} {name!r} is ambiguous: it fits {some(repr(classes[i]) for i in found)}.")
    return found[0]


def _unnumbered(lines: list[str]) -> list[str]:
    """Each line may start with its output's index, as in `0 cat`, `0: cat` or `0,cat`."""
    found = [re.fullmatch(r"\s*(\d{1,9})(?:\s*[:,;)=]|\.(?!\d)|\s+-\s|\s)\s*(\S.*)", line) for line in lines]
    numbers, names = [int(match[1]) for match in found if match], [match[2].strip() for match in found if match]
    counts_lines = numbers in (list(range(len(lines))), list(range(1, len(lines) + 1)))
    # In "1 star", "2 stars", "3 stars", the number is part of the name. ImageNet does repeat two names.
    return names if counts_lines and (len(set(names)) == len(names) or imagenet_offset(names) is not None) else lines


def _csv_lines(text: str, path: Path) -> list[str]:
    with blame_input(f"Cannot read {path} as CSV"):
        rows = [[cell for cell in row if cell.strip()] for row in csv.reader(io.StringIO(text), strict=True)]
    lines = [",".join(row) for row in rows if row]
    names = _unnumbered(lines)
    for row in rows:
        require(
            len(row) < 2 or (len(row) == 2 and names is not lines),
            f"{path} has several columns, as in {row}. Keep the names, or the indices and the names, with no header.",
        )
    return names


def _names(content: Any, where: object) -> list[str]:
    with blame_input(f"Cannot read {where} as a list or map of class names"):
        listed = _in_order(content.get("id2label", content), where) if isinstance(content, Mapping) else content
        names = [_text(name).strip() for name in listed]
    if "" in names:
        raise InputError(f"{where} has no name for output {names.index('')}. Give each output one.")
    require(len(names) > 1, f"{where} must list at least two classes, one per line; found {len(names)}.")
    return names


def _text(name: object) -> str:
    # A pair, as in ImageNet's usual index file, is a WordNet id and a name.
    return " ".join(name) if isinstance(name, list | tuple) else "" if name is None else str(name)


def _in_order(mapping: Mapping[Any, Any], where: object) -> list[Any]:
    if all(isinstance(value, int) for value in mapping.values()):
        pairs = [(index, name) for name, index in mapping.items()]
    else:
        numbered = all(str(key).strip().isdigit() for key in mapping)
        require(numbered, f"{where} must map indices to names, or names to indices.")
        pairs = [(int(index), name) for index, name in mapping.items()]
    pairs.sort(key=lambda pair: pair[0])
    require([i for i, _ in pairs] == list(range(len(pairs))), f"The indices in {where} must count from 0 without gaps.")
    return [name for _, name in pairs]
