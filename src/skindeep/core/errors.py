"""The two ways in which a command fails, and help in wording them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the way out."""


class RunError(RuntimeError):
    """A failure while running, such as divergence or lack of memory."""


def some(items: Iterable[object], most: int = 8) -> str:
    listed = [str(item) for item in items]
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def unknown(kind: str, name: str, valid: Iterable[str]) -> InputError:
    names = list(valid)
    if nearest := get_close_matches(name, names, n=3):
        return InputError(f"Unknown {kind} {name!r}. Did you mean {' or '.join(map(repr, nearest))}?")
    return InputError(f"Unknown {kind} {name!r}. " + (f"Choose from: {some(names, 20)}." if names else "It has none."))


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def is_out_of_memory(error: BaseException) -> bool:
    # torch reports a failed CPU allocation as a plain RuntimeError.
    return isinstance(error, MemoryError) or any(s in str(error) for s in ("out of memory", "can't allocate memory"))


def brief(error: BaseException) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))  # some libraries color theirs for a terminal
    return f"{type(error).__name__}: {' '.join(text.split())[:400]}"


@contextmanager
def blame_input(message: str) -> Iterator[None]:
    """Report whatever a library or the user's own code raises as bad input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
        raise InputError(f"{message} ({brief(error)})") from error


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"This needs {module}. In skindeep's checkout, run: pip install '.[{extra}]'") from error
