"""The class scores among all that a network returns."""

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass

import torch
from torch import Tensor

from skindeep.core.errors import InputError, require, some, unknown

_NOT_SCORES = re.compile("aux|embed|feat|hidden|pool|attn|attention", re.IGNORECASE)
_SCORES = re.compile("logit|score|prob|softmax|pred|class", re.IGNORECASE)


def named_outputs(returned: object) -> dict[str, object]:
    """By key or attribute, or else by position."""
    if isinstance(returned, Mapping):
        return {str(name): value for name, value in returned.items()}
    if isinstance(returned, tuple | list):
        return dict(zip(getattr(returned, "_fields", map(str, range(len(returned)))), returned, strict=True))
    if is_dataclass(returned):
        return {key.name: getattr(returned, key.name) for key in fields(returned)}
    return {"logits": returned.logits} if hasattr(returned, "logits") else {"0": returned}


def _default(outputs: Mapping[str, object]) -> str:
    require(outputs, "The model returns no scores.")
    return "logits" if "logits" in outputs else next(iter(outputs))


def _as_scores(value: object, count: int) -> Tensor | None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        return None
    if value.ndim < 2 and count == 1:  # a `squeeze` took the batch away
        return value.reshape(1, -1)
    fits = value.ndim > 0 and value.shape[0] == count and value.shape[2:].numel() == 1
    return value.reshape(count, -1) if fits else None


def scores_in(returned: object, name: str | None, count: int) -> Tensor:
    """A row of scores for each of `count` images."""
    outputs = named_outputs(returned)
    # A network may return more, or less, in training than in evaluation.
    value = outputs[name if name is not None and name in outputs else _default(outputs)]
    if (scores := _as_scores(value, count)) is None:
        found = f"{value.dtype} of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise InputError(
            f"The model must give a float score for each image and class; for {count} images it gave {found}."
        )
    return scores


def choose_output(
    returned: object, count: int, asked: str | None, classes: int | None, ordered: bool
) -> tuple[str | None, list[str]]:
    """The output that holds the scores, or None for `logits` or else the first; and a warning if it is a guess.

    `ordered` says that even outputs with names come in an order that their author chose.
    """
    outputs = named_outputs(returned)
    if asked is not None:
        if name := (dict(zip(map(str, range(len(outputs))), outputs, strict=True)) | {n: n for n in outputs}).get(
            asked
        ):
            return name, []
        raise unknown("--output", asked, outputs)
    fitting = {name: scores for name, value in outputs.items() if (scores := _as_scores(value, count)) is not None}
    default, is_sequence = _default(outputs), isinstance(returned, tuple | list)

    def has_width(name: str) -> bool:
        return name in fitting and max(2, fitting[name].shape[1]) == classes

    if len(outputs) == 1 or not fitting or "logits" in fitting or (is_sequence and has_width(default)):
        return None, []
    names = list(fitting)
    clues: list[Callable[[str], object]] = [has_width, lambda name: not _NOT_SCORES.search(name), _SCORES.search]
    for clue in clues:
        names = list(filter(clue, names)) or names
    first, warnings = names[0], []
    # Logits and their softmax leave nothing to choose.
    if not all(torch.equal(*(fitting[n].argsort(dim=1, stable=True) for n in (first, name))) for name in names):
        cause = f"The model returns {some(names)}, and any of them could be its scores."
        require(ordered or is_sequence, f"{cause} Choose one with --output NAME.")
        warnings.append(f"{cause} {first!r} was taken; choose with --output NAME.")
    return (None if first == default and (ordered or is_sequence) else first), warnings
