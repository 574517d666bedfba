"""RULE strings: a dotted path into a result, a comparison and a number."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from skindeep.core.errors import InputError, require, unknown
from skindeep.core.folders import Json
from skindeep.core.specs import convert


@dataclass(frozen=True)
class Range:
    """In the outline of a result, it stands for a figure that is yet to be measured."""

    low: float = -math.inf
    high: float = math.inf
    nested: bool = False  # for a table of such figures, whose keys are not known in advance

    def with_interval(self) -> Json:
        return {"value": self, "low": self, "high": self}


SHARE, SIGNED_SHARE, COUNT, UNBOUNDED = Range(0, 1), Range(-1, 1), Range(0), Range()
LOOK_ALIKES = "look_alikes"
_ALL_ALIKE = "Each of these images looks like a training image. Give some from another camera, scene or subject."
_NOT_MEASURED = "This figure was not measured. Check that the request asks for it, and that the data can give it."
_SEEN_IN_TRAINING = "The model was trained on all of these images, so they prove nothing. Give it unseen ones."


@dataclass(frozen=True)
class Rule:
    text: str
    path: str
    at_most: bool
    bound: float

    def holds_for(self, value: object) -> bool:
        return isinstance(value, int | float) and bool(value <= self.bound if self.at_most else value >= self.bound)

    def check(self, result: Json) -> Json:
        """Without evidence the rule fails, and `needs` says what would settle it.

        That is so of a null figure, and of one marked `seen_in_training`. The nearest such key along the path counts.
        Where look-alikes of training images are suspected, the rule must hold with them and without.
        """
        outcome = self._check(result, self.path)
        for alike, rest in _look_alikes_along(result, self.path) if outcome["passed"] else ():
            for way in ("with", "without"):
                lacks = {"rule": self.text, "value": None, "passed": False, "needs": _ALL_ALIKE}
                if not (own := self._check(alike[way], rest) if alike.get(way) else lacks)["passed"]:
                    return own | {LOOK_ALIKES: way}
        return outcome

    def _check(self, result: Json, path: str) -> Json:
        along: Json = {}
        try:
            for node, _ in _follow(result, path):
                if isinstance(node, dict):
                    along |= {key: node[key] for key in ("needs", "seen_in_training") if _says(node, key)}
            value = _look_up(result, path)
        except InputError:
            value = None
        outcome = {"rule": self.text, "value": value, "passed": False}
        if along.get("seen_in_training"):
            return outcome | {"needs": _SEEN_IN_TRAINING}
        if value is None:
            return outcome | {"needs": along.get("needs", _NOT_MEASURED)}
        return outcome | {"passed": self.holds_for(value)}


def _look_alikes_along(result: Json, path: str) -> Iterator[tuple[Json, str]]:
    """Each entry that has the figure with and without look-alikes, and the figure's path within those."""
    for node, rest in _follow(result, path):
        alike = node.get(LOOK_ALIKES) if isinstance(node, dict) else None
        if isinstance(alike, dict) and "counted" in alike and rest.split(".")[0] in alike["with"]:
            yield alike, rest


def _says(node: Json, key: str) -> bool:
    # A class or a shift may have the same name as the key.
    return isinstance(node.get(key), str | bool)


def parse_rules(texts: Iterable[str] | str | None) -> list[Rule]:
    rules = []
    for text in [texts] if isinstance(texts, str) else texts or ():
        match = re.fullmatch(r"(.+)(<=|>=)([^<>]+)", text)
        if match is None:
            raise InputError(f"Cannot read the rule {text!r}. Write PATH<=NUMBER or PATH>=NUMBER, in quotes.")
        rules.append(Rule(text, match[1].strip(), match[2] == "<=", convert(match[3], float, f"the rule {text!r}")))
    return rules


def check_rules(rules: Iterable[Rule], outline: Json) -> None:
    """Refuse paths and bounds that do not fit `outline`: the result to come, with a `Range` for each figure."""
    for rule in rules:
        span = _look_up(outline, rule.path)
        if isinstance(span, int) and span >= 0:  # a flag or a count that is known already
            span = SHARE if isinstance(span, bool) else COUNT
        if not isinstance(span, Range):
            continue
        hint = "Figures are fractions: write 0.2 for 20%." if span.high <= 2 and rule.bound >= 1 else ""
        limits = f"is at least {span.low:g}" if span.high == math.inf else f"lies from {span.low:g} to {span.high:g}"
        always = rule.holds_for(span.low) and rule.holds_for(span.high)
        message = f"The rule {rule.text!r} can never {'fail' if always else 'hold'}, since {rule.path} {limits}. {hint}"
        require(span.low <= rule.bound <= span.high and not always, message.strip())


def _follow(node: object, path: str) -> Iterator[tuple[object, str]]:
    """Each node along `path`, with the rest of that. Keys may hold dots, so the longest that matches is taken."""
    rest = f"{path}."
    yield node, path
    while rest and node is not None and not (isinstance(node, Range) and node.nested):
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        if not isinstance(node, dict):
            raise InputError(f"The rule path {path!r} goes on past a value: drop {rest[:-1]!r}.")
        key = max((key for key in node if rest.startswith(f"{key}.")), key=len, default=None)
        if key is None:
            raise unknown(f"key in the rule path {path!r}:", rest.split(".")[0], node)
        node, rest = node[key], rest[len(key) + 1 :]
        yield node, rest[:-1]


def _look_up(tree: Json, path: str) -> float | Range | None:
    *_, (node, _) = _follow(tree, path)
    if isinstance(node, dict) and {"value", "low", "high"} <= node.keys():
        node = node["value"]
    if node is None or isinstance(node, int | float | Range):
        return node
    hint = f" Add one of: {', '.join(node)}." if isinstance(node, dict) else ""
    raise InputError(f"The rule path {path!r} does not end at a number.{hint}")
