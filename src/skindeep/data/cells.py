"""The cells of a table, as text or as yes and no, whichever tool wrote them."""

import re
import unicodedata
from collections.abc import Iterable

_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
# As R, pandas, SQL and spreadsheets write an empty cell.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"}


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
    known: dict[object, str] = {}

    def remembered(cell: object) -> str:
        if type(cell) not in (str, int):
            return as_text(cell)
        if cell not in known:
            known[cell] = as_text(cell)
        return known[cell]

    return list(map(remembered, cells))


def as_flag(text: str) -> bool | None:
    return _FLAGS.get(text.lower())


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING
