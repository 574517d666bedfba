"""Progress bars and warnings, all on stderr."""

import logging
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from tqdm import tqdm

log = logging.getLogger("skindeep")


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def warn(message: str) -> str:
    # A bar on a terminal makes way, so that the warning has a line of its own.
    with tqdm.external_write_mode(sys.stderr) if sys.stderr.isatty() else nullcontext():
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


class _LogLines(tqdm):
    """Where stderr is no terminal, a whole line now and then, in place of a bar that is drawn over itself."""

    delay: float

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            print(self, file=sys.stderr)
        return False

    def close(self) -> None:
        if not self.disable and self.last_print_t >= self.start_t + self.delay:
            self.display()
        self.delay = math.inf  # or tqdm would end a line that is ended already
        super().close()


def progress(title: str, total: int | None, unit: str = "image", done: int = 0, hidden: bool = False) -> tqdm:
    bar = partial(_LogLines, delay=10, mininterval=30, maxinterval=60, ncols=0, smoothing=0)
    if sys.stderr.isatty():
        bar = partial(tqdm, delay=1, mininterval=0.2)
    return bar(desc=printable(title), total=total, initial=done, unit=unit, disable=hidden)
