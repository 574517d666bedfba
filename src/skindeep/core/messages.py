"""Progress bars and warnings, all on stderr."""

import logging
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("skindeep")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    return "".join(ascii(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def warn(message: str) -> str:
    log.warning("Warning: %s", printable(message))
    return message


@contextmanager
def each_warning_once(never: Sequence[str] = ()) -> Iterator[None]:
    """For a command whose many runs or audits raise the same warnings."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        was_seen = message in seen or any(text in message for text in never)
        seen.add(message)
        return not was_seen

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def progress(title: str, total: int, unit: str = "image", done: int = 0, hidden: bool = False) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(
        desc=printable(title), total=total, initial=done, unit=unit, delay=1, mininterval=interval, disable=hidden
    )
