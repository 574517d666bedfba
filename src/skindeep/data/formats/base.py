"""What the readers of all formats share."""

from skindeep.core.errors import InputError

MAX_PIXELS = 170_000_000


class Unreadable(Exception):
    """An image to skip. The message is the reason."""


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(name)


def too_large(name: str) -> InputError:
    return InputError(f"{name} is too large: the limit is {MAX_PIXELS:,} pixels per image. Shrink it or remove it.")


def needs_extra(kind: str, extra: str) -> Unreadable:
    return Unreadable(f"{kind}, which needs the extra {extra}: in skindeep's checkout, run pip install '.[{extra}]'")
