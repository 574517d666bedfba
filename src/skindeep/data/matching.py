"""Matching a data set's labels to a model's outputs: by name, never by sorted position."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from skindeep.core.errors import InputError, require, some
from skindeep.core.imagenet import imagenet_offset, is_imagenet, synsets
from skindeep.core.names import name_key
from skindeep.data.cells import clean_name, is_numeral
from skindeep.data.labels import Label

_Outputs = dict[str, set[int]]
_WORDNET_ID = re.compile(r"n\d{8}(?!\d)")
# Some lists give one of these pairs the plain name, which must not make it look unambiguous.
_IMAGENET_TWINS = {"crane": {134, 517}, "maillot": {638, 639}}


class Match(NamedTuple):
    outputs: dict[Label, int]
    by: str  # "name" or "index"
    classes: Sequence[str] | None  # the model's names, or those that it borrowed from the data


@cache
def _spellings(classes: tuple[str, ...], order: tuple[str, ...] | None) -> tuple[_Outputs, _Outputs]:
    """The outputs by their whole names, which win, and by the key of each synonym or other spelling."""
    exact, aliases, offset = defaultdict(set), defaultdict(set), imagenet_offset(classes)
    imagenet = {} if offset is None else dict(enumerate(synsets().items(), offset))
    for index, name in enumerate(classes):
        for spelling in (name, *((name[:9], name[9:]) if _WORDNET_ID.match(name) else ()), *imagenet.get(index, ())):
            for part in (spelling, *spelling.split(",")):
                aliases[name_key(part)].add(index)
    # Data that lists ImageNet's classes in the usual order settles each name by its place.
    listed = order if offset is not None and order and is_imagenet(order) else None
    for index, name in enumerate(listed, offset or 0) if listed else enumerate(classes):
        exact[clean_name(name)].add(index)
    twins = {} if offset is None else {name: {i + offset for i in pair} for name, pair in _IMAGENET_TWINS.items()}
    return exact if listed else exact | twins, aliases | twins


def _by_name(labels: list[Label], order: Sequence[str] | None, classes: Sequence[str]) -> dict[Label, int]:
    (exact, aliases), outputs = _spellings(tuple(classes), tuple(order) if order else None), dict[Label, int]()
    for label in labels:
        text = str(label)
        found = exact.get(text) or aliases.get(name_key(text)) or (_WORDNET_ID.match(text) and aliases.get(text[:9]))
        if not found and (numbered := re.fullmatch(r"(\d{1,9})[\W_]+(.+)", text)):  # `2_mild`, where that is its place
            found = {index for index in aliases.get(name_key(numbered[2]), ()) if int(numbered[1]) - index in (0, 1)}
        if found and len(found) > 1:
            offset = imagenet_offset(classes)
            ids = {} if offset is None else dict(enumerate(synsets(), offset))
            options = some(f"{classes[index]!r} ({ids.get(index, f'output {index}')})" for index in sorted(found))
            raise InputError(f"The label {text!r} is ambiguous: it fits {options}. Rename it to fit only one.")
        outputs |= {label: min(found)} if found else {}
    return outputs


def match_labels(
    labels: Iterable[Label], order: Sequence[str] | None, classes: Sequence[str] | None, outputs: int, where: str
) -> Match:
    """`order` is the data's own numbering of its names, and `classes` are the model's names; either may be absent."""
    distinct = sorted(set(labels), key=str)
    are_wordnet_ids = distinct and all(_WORDNET_ID.match(str(label)) for label in distinct)
    if classes is None and outputs in (1000, 1001) and are_wordnet_ids:
        classes = ["background", *synsets()][-outputs:]
    if classes is None and order is not None and len(order) == outputs:
        # Sorted folders number "1", "10", "2" as 0, 1, 2, and nothing says which the model learned.
        require(
            not all(map(is_numeral, order)) or list(map(int, order)) == sorted(map(int, order)),
            f"{where} numbers its classes {some(order)}, and the model has no names to match. Give --classes FILE.",
        )
        return match_labels(distinct, None, order, outputs, where)._replace(by="index")

    missing = distinct
    if classes is not None:
        found = _by_name(distinct, order, classes)
        if not (missing := [label for label in distinct if label not in found]):
            indices = {label: label for label in distinct if isinstance(label, int) and label < outputs}
            are_ids = all(map(is_numeral, classes)) and _are_sparse(max(map(int, classes)), len(classes))
            require(
                len(indices) < len(distinct) or indices == found or are_ids,
                f"The labels of {where} ({some(distinct, 4)}) could number the model's outputs or name its classes "
                f"({some(classes, 4)}). Give the labels as text, or the data its own list of classes.",
            )
            return Match(found, "name", classes)
    # Numerals are names to a model that has such names, and indices to any other.
    numbered = classes is not None and any(map(is_numeral, classes))
    if all(isinstance(label, int) or (is_numeral(label) and not numbered) for label in distinct):
        highest = max((int(label) for label in distinct), default=0)
        require(
            highest < outputs,
            f"{where} has the label {highest}, but the model has {outputs} outputs, numbered from 0. "
            "Renumber the labels, or name the outputs with --classes FILE.",
        )
        return Match({label: int(label) for label in distinct}, "index", classes)
    if classes is None:
        raise InputError(
            f"The model has {outputs} outputs and no class names, so the labels of {where} ({some(distinct, 4)}) "
            "cannot be matched to them. Give --classes FILE, with one name per line in the order of the outputs."
        )
    nearest = get_close_matches(name_key(str(missing[0])), _spellings(tuple(classes), None)[1], n=3, cutoff=0.5)
    hint = f"Nearest to {missing[0]!r}: {some(map(repr, nearest))}" if nearest else f"It knows: {some(classes, 12)}"
    raise InputError(
        f"{where} has labels that the model does not know: {some(map(repr, missing))}. {hint}. "
        "Rename them, or name the model's outputs with --classes FILE."
    )


def _are_sparse(highest: int, count: int) -> bool:
    """Whether whole numbers are ids or years, rather than indices of which some are absent."""
    return highest > max(1000, 10 * count)


def classes_of(labels: Iterable[Label], order: Sequence[str] | None) -> list[str]:
    """The class list for a new head."""
    distinct = set(labels)
    if order is not None and distinct <= set(order):
        return list(order)
    if all(isinstance(label, int) for label in distinct):
        highest = max(int(label) for label in distinct)
        if not _are_sparse(highest, len(distinct)):
            require(highest < 1_000_000, f"The label {highest} is too large for an index. Use names, or count from 0.")
            return [str(index) for index in range(highest + 1)]
    return sorted({str(label) for label in distinct}, key=lambda n: (0, int(n), n) if is_numeral(n) else (1, 0, n))
