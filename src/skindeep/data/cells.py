"""The cells of a table, as text or as yes and no, whichever tool wrote them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from skindeep.core.names import name_key

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# As R, pandas, SQL and spreadsheets write an empty cell.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "#ref!", "#value!", "#div/0!"}


def clean_name(text: str) -> str:
    """A name, without the stray spaces, decomposed accents or `.0` that tools add."""
    # Not `.000`, which is a thousand in many countries.
    return re.sub(r"^(-?\d+)\.00?$", r"\1", unicodedata.normalize("NFC", text).strip())


def is_numeral(label: object) -> bool:
    return re.fullmatch(r"[0-9]{1,18}", str(label)) is not None


def as_text(cell: object) -> str:
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    if isinstance(cell, list):
        return "|".join(map(as_text, cell))
    return clean_name(cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell))


def as_texts(cells: Iterable[object]) -> list[str]:
    remembered = lru_cache(None, typed=True)(as_text)
    return [remembered(cell) if isinstance(cell, str | int) else as_text(cell) for cell in cells]


def first_of(wanted: Iterable[str], keys: Iterable[object]) -> str | None:
    """The key that has the first of the wanted names, in any spelling."""
    found = {name_key(key): key for key in reversed(list(keys)) if isinstance(key, str)}
    return next((found[key] for key in map(name_key, wanted) if key in found), None)


def as_flag(text: str) -> bool | None:
    return _FLAGS.get(text.lower())


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def is_missing_label(text: str) -> bool:
    return is_missing(text) and text.lower() != "none"  # which often means no finding
