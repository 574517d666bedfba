"""Subjects' ids stay out of all that a command writes, but for one file."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from functools import cache
from typing import Any, NamedTuple, TypeVar

from skindeep.core.names import name_key

T = TypeVar("T")
SUBJECTS_FILE = "subjects.json"
_HIDDEN = "(hidden)"
_FILTER = re.compile(r"(?<=[#,&])([^#,&=]+)=.*?(?=#|[,&][^,&#=]+=|$)")
_OWN_PICTURE = re.compile(r"samples/[\w-]+\.\w+")  # a user's file may be called 0.png too
_DISTINCTIVE = 4  # characters; a shorter id or name could be any number or word


class TrainingSubjects(NamedTuple):
    """The `name_key` of each subject that a model was trained on."""

    certain: frozenset[str] = frozenset()
    possible: frozenset[str] = frozenset()

    def adding(self, other: "TrainingSubjects") -> "TrainingSubjects":
        return TrainingSubjects(self.certain | other.certain, self.possible | other.possible)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TrainingSubjects":
        """From a run's subjects.json. At first, that file did not tell training subjects from held-out ones."""
        if "trained_on" not in stored:
            return cls(possible=frozenset(map(name_key, stored["subjects"].values())))
        return cls(**{key: frozenset(ids) for key, ids in stored["trained_on"].items()})


class Pseudonyms:
    """A number for each subject, and another name for each file or DATA whose own name holds an id."""

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        """A folder that is resumed keeps its numbers and names."""
        self.column: str | None = None  # the command's --subject
        self.trained_on = TrainingSubjects()
        self.notes: dict[str, object] = {}  # whatever else names subjects
        self._ids: list[str] = list(stored["subjects"].values()) if stored else []
        self._numbers = {name_key(one): number for number, one in enumerate(self._ids)}
        self._aliases: dict[str, str] = {file: alias for alias, file in stored["files"].items()} if stored else {}
        self._sources: dict[str, str] = {}

    def __bool__(self) -> bool:
        return bool(self._ids or any(self.trained_on))

    def numbers(self, ids: Iterable[str]) -> list[int]:
        ids, found = [str(one) for one in ids], {}
        for key, one in sorted((name_key(one), one) for one in set(ids)):
            if key not in self._numbers:
                self._numbers[key] = len(self._ids)
                self._ids.append(one)
            found[one] = self._numbers[key]
        return [found[one] for one in ids]

    def is_private(self, column: str) -> bool:
        return self.column is not None and name_key(column) == name_key(self.column)

    def add_files(self, files: Iterable[str], ids: Iterable[str] | None) -> None:
        """Without `ids`, which go with the files in order, any name may hold one."""
        named = [(file, "") for file in files] if ids is None else list(zip(files, map(str, ids), strict=True))
        self.numbers(one for _, one in named if one)
        for file, one in named:
            if file not in self._aliases and not re.fullmatch(r"(item|row) \d+", file) and _may_hold(file, one):
                owner = f"subject {self._numbers[name_key(one)]}, " if one else ""
                self._aliases[file] = f"{owner}file {len(self._aliases)}"

    def add_source(self, data: str, ids: Iterable[str]) -> None:
        """A DATA string may choose its rows by their ids, or name a folder after one."""
        alias = _FILTER.sub(lambda found: f"{found[1]}={_HIDDEN}" if self.is_private(found[1]) else found[0], data)
        for one in (one for one in ids if len(one) >= _DISTINCTIVE and one.casefold() in data.casefold()):
            alias = re.sub(re.escape(one), _HIDDEN, alias, flags=re.IGNORECASE)
        if alias != data:
            self._sources[data] = alias

    def alias(self, file: str) -> str:
        return self._aliases.get(file, file)

    def hide(self, content: T) -> T:
        """A text, JSON or a record, with those names replaced."""
        if not (self._aliases or self._sources):
            return content
        # A file that is called "7" or "cat" must not take a class's name with it.
        aliases = self._sources | {file: alias for file, alias in self._aliases.items() if _is_distinctive(file)}
        lengths = set(map(len, aliases))

        def hidden(text: str) -> str:
            if _OWN_PICTURE.fullmatch(text):
                return text
            starts = (found.start() for found in re.finditer(r"(?<![^\W_])", text))
            named = {text[start : start + length] for start in starts for length in lengths} & aliases.keys()
            for name in sorted(named, key=len, reverse=True):
                text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", aliases[name].replace("\\", r"\\"), text)
            return text

        return each_text(content, cache(hidden), self.alias)

    def to_json(self) -> dict[str, object]:
        return {
            "subjects": dict(enumerate(self._ids)),
            "files": {alias: file for file, alias in self._aliases.items()},
            "trained_on": {key: sorted(ids) for key, ids in self.trained_on._asdict().items()},
            **self.notes,
        }


_OF_THE_COMMAND: ContextVar[Pseudonyms | None] = ContextVar("pseudonyms", default=None)


def pseudonyms() -> Pseudonyms:
    """Those of the running command."""
    active = _OF_THE_COMMAND.get()
    return Pseudonyms() if active is None else active


@contextmanager
def own_pseudonyms(stored: Mapping[str, Any] | None = None) -> Iterator[Pseudonyms | None]:
    """Yields None for a step of a command that has a --subject, since it shares that command's."""
    if pseudonyms().column:
        yield None
        return
    token = _OF_THE_COMMAND.set(own := Pseudonyms(stored))
    try:
        yield own
    finally:
        _OF_THE_COMMAND.reset(token)


def each_text(content: Any, change: Callable[[str], str], of_path: Callable[[str], str] = str) -> Any:
    """Keys stay, since rules and programs name them. A value under the key "path" goes through `of_path` first."""
    if isinstance(content, dict):
        return {
            key: each_text(of_path(value) if key == "path" and isinstance(value, str) else value, change, of_path)
            for key, value in content.items()
        }
    if hasattr(content, "field_values"):  # a Record, whose module is too slow to import here
        return content.replacing(**each_text(content.field_values(), change, of_path))
    if isinstance(content, list | tuple):
        items = [each_text(item, change, of_path) for item in content]
        return getattr(content, "_make", type(content))(items)
    return change(content) if isinstance(content, str) and not isinstance(content, Enum) else content


def _is_distinctive(file: str) -> bool:
    return len(file) >= _DISTINCTIVE and not file.isalpha()


def _may_hold(file: str, subject: str) -> bool:
    """Whatever the case, the separators and the leading zeros; a long number within the id is enough."""
    parts, name = [subject, *re.findall(r"\d{4,}", subject)], _spelling(file)
    return any(_spelling(part) in name or (len(part) >= _DISTINCTIVE and part in file) for part in parts)


def _spelling(text: str) -> str:
    """Numbers are fenced, so that 7 is not found in 17."""
    runs = re.findall(r"\d+|[^\W\d_]+", text.casefold())
    return "".join(f"<{run.lstrip('0')}>" if run.isdigit() else run for run in runs) or text
