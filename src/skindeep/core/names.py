"""When two spellings name the same class, group or subject."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")


def name_key(name: str) -> str:
    """The same for `North` and `north `, for `a b` and `a_b`, and for `007`, `7` and `7.0`, or `1,001` and `1001`."""
    key = _INVISIBLE.sub("", unicodedata.normalize("NFKC", name))
    key = " ".join(key.casefold().replace("_", " ").split())
    if re.fullmatch(r"\d\.\d+e\+(0\d|1[0-4])", key) and float(key).is_integer():  # as NumPy and spreadsheets write it
        return str(int(float(key)))
    if re.fullmatch(r"[1-9]\d{0,2}([, ]\d{3})+", key):
        return re.sub("[, ]", "", key)
    return number[1] if (number := re.fullmatch(r"0*([1-9][0-9]*|0)(\.00?)?", key)) else key


def one_spelling(names: Iterable[str]) -> list[str]:
    """Each name in its commonest spelling, whatever their order."""
    names = list(names)
    counts, chosen = Counter(names), dict[str, str]()
    ranked = sorted(counts, key=lambda name: (-counts[name], name.isupper(), name))
    spellings = {name: chosen.setdefault(name_key(name), name) for name in ranked}
    return [spellings[name] for name in names]
