"""From the cells of a label column to one label for each image: its class, or the answer to a finding."""

import re
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter

from skindeep.core.errors import InputError, require, some, unknown
from skindeep.core.names import name_key
from skindeep.data.cells import as_flag, as_text, as_texts, clean_name, is_missing_label, is_numeral

Label = str | int  # a class name, or an index where the source has no names
Place = Callable[[int], str]  # says where the cell at a position is, as in "Line 3 of test.csv"
ONE_AT_A_TIME = "Audit one at a time, with --finding NAME. Training takes one label for each image."
_BRACKETED = re.compile(r"\[(.*)\]|\((['\"].*)\)|\{(['\"].*)\}", re.DOTALL)
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_NUMBER = re.compile(r"-?\d+(\.\d*)?|nan")


def answers_to(finding: str) -> list[str]:
    return [f"no {finding}", finding]


def _parse_list(cell: object) -> object:
    """A list that was saved as text, by Python, NumPy or JSON, is a list again."""
    if isinstance(cell, str) and re.fullmatch(r"\d+( \d+)+", cell):
        cell = f"[{cell}]"
    if not isinstance(cell, str) or not (found := _BRACKETED.fullmatch(cell.strip())):
        return cell
    inner = found[1] or found[2] or found[3] or ""
    if names := _QUOTED.findall(inner):
        return [single or double for single, double in names]
    parts = inner.replace(",", " ").split()
    if all(map(_NUMBER.fullmatch, parts)):
        return [float(part) for part in parts]
    return inner.split(",") if "," in inner and not inner[0].isdigit() else cell


def _are_vectors(cells: Collection[object], order: Sequence[str] | None) -> bool:
    """Whether each cell has one flag for each class, as opposed to a list of the classes present."""
    width = len(order or first) if isinstance(first := next(iter(cells), None), list) else 0
    return width > 1 and all(
        isinstance(cell, list)
        and len(cell) == width
        and all(flag is None or (isinstance(flag, int | float) and not flag > 1) for flag in cell)
        for cell in cells
    )


def with_names(cells: list[object], order: Sequence[str] | None) -> list[object]:
    """Class numbers replaced by their names. A number that has none stays, since its row may yet be left out."""
    if order is None or _are_vectors(cells, order):
        return cells
    names: dict[object, object] = dict(enumerate(order))

    def named(cell: object) -> object:
        if isinstance(cell, list):
            return list(map(named, cell))
        return names.get(cell, cell) if isinstance(cell, int | float) else cell

    return list(map(named, cells))


def _distinct(cells: Sequence[object]) -> tuple[dict[int, object], list[int]]:
    """The different cells by their first position, and for each position that first one."""
    seen: dict[object, int] = {}
    firsts = [seen.setdefault(c if isinstance(c, str | int) else (repr(c),), place) for place, c in enumerate(cells)]
    return {first: _parse_list(cells[first]) for first in seen.values()}, firsts


def _separator(names: Collection[str]) -> str | None:
    """Commas and spaces occur in plain names too, so they count only if they mostly join names that occur apart."""
    for separator in ";, ":
        lists = [[part.strip() for part in name.split(separator)] for name in names]
        joined = [parts for parts in lists if len(parts) > 1]
        if separator == " ":
            mixes = sum(all(part in names for part in parts) for parts in joined)
        else:
            apart = {parts[0] for parts in lists} & {parts[-1] for parts in lists}
            mixes = sum(not apart.isdisjoint(parts) for parts in joined)
        if 2 * mixes > len(joined):
            return separator
    return None


def _several(where: str, cell: object) -> InputError:
    return InputError(
        f"{where} has several labels, or none: {str(cell)[:60]!r}. {ONE_AT_A_TIME}"
        + (" If this is one class, rename it." if isinstance(cell, str) else "")
    )


def _one_class(cell: object, order: Sequence[str] | None, is_vector: bool, where: str) -> Label:
    if isinstance(cell, list):
        if is_vector and cell.count(1) == 1 and cell.count(0) == len(cell) - 1:
            cell = cell.index(1)
        elif len(cell) == 1:
            cell = cell[0]
        else:
            raise _several(where, cell)
    text = as_text(cell)
    require(text, f"{where} has no label. Each image needs one class name or whole number: fill it in, or remove it.")
    require(
        not (isinstance(cell, int | float) and cell < 0),
        f"{where} has the label {text}, which marks an unlabelled image. Label it, or leave it out.",
    )
    if isinstance(cell, str):
        if "|" in text or "\n" in text:
            raise _several(where, text)
        return text
    if not isinstance(cell, int | float) or not float(cell).is_integer():
        raise InputError(f"{where} has the label {text[:60]!r}. Each image needs one class name or whole number.")
    if order is None:
        return int(cell)
    require(cell < len(order), f"{where} has the label {int(cell)}, but names only {len(order)} classes.")
    return order[int(cell)]


def class_labels(cells: Sequence[object], order: Sequence[str] | None, place: Place) -> list[Label]:
    distinct, firsts = _distinct(cells)
    vectors = _are_vectors(distinct.values(), order)
    labels = {first: _one_class(cell, order, vectors, place(first)) for first, cell in distinct.items()}
    if order is None and (separator := _separator({label for label in labels.values() if isinstance(label, str)})):
        raise next(_several(place(first), label) for first, label in labels.items() if separator in str(label))
    return [labels[first] for first in firsts]


def flag_answers(cells: Sequence[object], finding: str, place: Place, way_out: str = "remove it") -> list[bool]:
    texts = as_texts(cells)
    if None in (flags := list(map(as_flag, texts))):
        first = flags.index(None)
        raise InputError(
            f"{place(first)} has {texts[first][:60] or 'an empty cell'} for {finding!r}, which is neither yes nor no. "
            f"Set it to 0 or 1, or {way_out}."
        )
    return list(map(bool, flags))


def _listed(cells: Collection[object], order: Sequence[str] | None) -> list[list[str]]:
    cells = with_names(list(cells), order)
    spaced = _separator({clean_name(cell) for cell in cells if isinstance(cell, str)}) == " "
    separators = re.compile("[|;, ]" if spaced else "[|;,]")
    texts = [list(map(as_text, cell)) if isinstance(cell, list) else [as_text(cell)] for cell in cells]
    # Whole names stay as well, for a finding whose own name has a comma.
    return [[part.strip() for text in row for part in (*text.split("|"), *separators.split(text))] for row in texts]


def _has_word(name: str, key: str) -> bool:
    words = list(map(name_key, name.split()))
    return key in words and words[0] not in ("no", "non", "not", "without")


def require_finding(cells: Sequence[object], order: Sequence[str] | None, finding: str, others: Sequence[str]) -> None:
    """A misspelled finding would make every answer no. `others` are further names that may have been meant."""
    distinct = _distinct(cells)[0].values()
    if order is None and _are_vectors(distinct, None):
        return
    names = {name for row in _listed(distinct, order) for name in row if name} | set(order or ())
    if name_key(finding) not in map(name_key, names):
        require(
            others or not all(map(is_numeral, names)),
            f"The data's labels are numbers without names, so {finding!r} is none of them. Give them as names.",
        )
        raise unknown("finding in the data:", finding, [*sorted(names), *others])


def list_answers(cells: Sequence[object], order: Sequence[str] | None, finding: str, place: Place) -> list[bool]:
    """Whether each cell, a list of names or a vector of flags, holds the finding."""
    (distinct, firsts), key, answers = _distinct(cells), name_key(finding), {}
    if _are_vectors(distinct.values(), order):
        vectors = [cell for first in firsts if isinstance(cell := distinct[first], list)]
        keys = [name_key(name) for name in order or map(str, range(len(vectors[0])))]
        require(
            key in keys,
            f"{place(0)} has a vector of flags, and nothing says which is {finding!r}: they are {some(keys)}. "
            "Give the data its class names, or a column of that name.",
        )
        return flag_answers(list(map(itemgetter(keys.index(key)), vectors)), finding, place)
    are_separated = order or any(isinstance(c, list) or re.search("[|;,]", str(c)) for c in distinct.values())
    for first, names in zip(distinct, _listed(distinct.values(), order), strict=True):
        is_blank = bool(names) and all(map(is_missing_label, names))
        require(
            "-1" not in names and not is_blank,
            f"{place(first)} has {'an empty cell' if is_blank else '-1'} for its labels, which may mean none or "
            "unknown. Write a word such as 'No Finding' for none, or leave the image out.",
        )
        answers[first] = key in map(name_key, names)
        require(
            answers[first] or are_separated or not any(_has_word(name, key) for name in names),
            f"{place(first)} has the label {''.join(names[:1])!r}, which may or may not mean {finding!r}. "
            "Separate labels with |, or add a column of 0 and 1 with the finding's name.",
        )
    return [answers[first] for first in firsts]
