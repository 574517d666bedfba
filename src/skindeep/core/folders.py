"""Output folders: one writer at a time, atomic files, and never over the results of another request."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from skindeep.core.errors import InputError, blame_input, require, some
from skindeep.core.pseudonyms import SUBJECTS_FILE, own_pseudonyms, pseudonyms

# The format that this release writes, for each kind of folder. It reads every earlier one too.
FORMATS = {"run": 2, "export": 2, "audit": 4, "compare": 4, "harden": 4, "scan": 2, "split": 1, "study": 1}
_REQUEST = ".request.json"
PathLike = str | os.PathLike[str]
Json = dict[str, Any]  # what a JSON or TOML file holds


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is written whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_json(path: Path, content: Any) -> None:
    content = content if path.name == SUBJECTS_FILE else pseudonyms().hide(content)
    write_file(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def as_json(content: Any) -> Any:
    """A copy of `content` as it reads back from a JSON file."""
    return json.loads(json.dumps(content, allow_nan=False))


def read_result(folder: Path, kind: str) -> Json:
    path = folder / f"{kind}.json"
    require(path.is_file(), f"{folder} is not a finished {kind} folder: it holds no {path.name}.")
    with blame_input(f"Cannot read {path}"):
        result: Json = json.loads(path.read_bytes())
        check_format(kind, result["format"], path)
    return result


def check_format(kind: str, version: object, where: object) -> None:
    require(
        version in range(1, FORMATS[kind] + 1),
        f"{where} has format {version}, and this release reads up to {FORMATS[kind]}. Upgrade skindeep.",
    )


class Output:
    """A locked folder that remembers which request wrote its results."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._in_use = _holds_results(path)
        self._request: Json = {}
        if self._in_use and (path / _REQUEST).is_file():
            with blame_input(f"Cannot read {path / _REQUEST}. Choose another --out"):
                self._request = json.loads((path / _REQUEST).read_bytes())

    def expect(self, **request: Any) -> None:
        """Record these facts about the request, or refuse if the results here came from other ones."""
        request, self._request = pseudonyms().hide([as_json(request), self._request])
        # A fact that an interrupted attempt never came to record cannot conflict.
        # One that is newer than the folder, while those beside it are recorded, was not asked for then.
        is_recorded = not request.keys().isdisjoint(self._request)
        known = {key: value for key, value in request.items() if key in self._request or (is_recorded and value)}
        changed = _differences(self._request, known)
        if self._in_use and (changed or not self._request):
            cause = f"results made with another {some(changed)}" if changed else "other files"
            raise InputError(f"{self.path} already holds {cause}. Nothing was overwritten: choose another --out.")
        if self._request | request != self._request:
            self._request |= request
            write_json(self.path / _REQUEST, self._request)


def _differences(stored: Json, wanted: Json) -> list[str]:
    changed = []
    for key, value in wanted.items():
        if key == "settings" and key in stored:
            changed += _differences(stored[key], value)
        elif stored.get(key) != value:
            changed.append(key)
    return changed


def _holds_results(path: Path) -> bool:
    return any(not entry.name.startswith(".") for entry in path.iterdir())


def read_subjects(folder: Path) -> Json | None:
    path = folder / SUBJECTS_FILE
    with blame_input(f"Cannot read {path}"):
        return json.loads(path.read_bytes()) if path.is_file() else None


@contextmanager
def claim(out: PathLike | None, command: str) -> Iterator[Output | None]:
    """Lock `out` for `command`. All that is written within has pseudonyms, to which one file holds the key."""
    with nullcontext() if out is None else _locked(Path(out).expanduser(), command) as output:
        stored = read_subjects(output.path) if output else None
        with own_pseudonyms(stored) as own:
            yield output
            if output and own:
                write_json(output.path / SUBJECTS_FILE, own.to_json())


@contextmanager
def _locked(path: Path, command: str) -> Iterator[Output]:
    """A failure before the first result leaves nothing behind."""
    is_new = not path.exists()
    lock = FileLock(path / ".lock")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is writing to {path}. Wait for it, or choose another --out.") from None
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot use {path} as an output folder ({error.strerror}). Choose another --out.") from None
    try:
        output = Output(path)
        output.expect(command=command)
        yield output
    finally:
        unused = not _holds_results(path)
        with suppress(OSError):
            if unused:
                (path / _REQUEST).unlink(missing_ok=True)
            (path / ".lock").unlink(missing_ok=True)
        lock.release()
        if unused and is_new:
            with suppress(OSError):
                path.rmdir()
