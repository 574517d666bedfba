"""RULE strings: a dotted path into a result, a comparison and a number."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from skindeep.core.errors import InputError, require, unknown
from skindeep.core.specs import convert


@dataclass(frozen=True)
class Rule:
    text: str
    path: str
    at_most: bool
    bound: float

    def check(self, result: Mapping[str, Any]) -> dict[str, Any]:
        value = look_up(result, self.path)
        passed = value is not None and (value <= self.bound if self.at_most else value >= self.bound)
        return {"rule": self.text, "value": value, "passed": passed}


def parse_rules(texts: Iterable[str] | str) -> list[Rule]:
    rules = []
    for text in [texts] if isinstance(texts, str) else texts:
        match = re.fullmatch(r"(.+)(<=|>=)([^<>]+)", text)
        if match is None:
            raise InputError(f"Cannot read the rule {text!r}. Write PATH<=NUMBER or PATH>=NUMBER, in quotes.")
        rules.append(Rule(text, match[1].strip(), match[2] == "<=", convert(match[3], float, f"the rule {text!r}")))
    return rules


def look_up(node: Any, path: str) -> float | None:
    """Follow `path`, taking the longest key that matches at each level, since keys may hold dots."""
    rest = f"{path}."
    while rest and node is not None:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        require(isinstance(node, dict), f"The rule path {path!r} goes on past a value: drop {rest[:-1]!r}.")
        key = max((key for key in node if rest.startswith(f"{key}.")), key=len, default=None)
        if key is None:
            raise unknown(f"key in the rule path {path!r}:", rest.split(".")[0], node)
        node, rest = node[key], rest[len(key) + 1 :]
    hint = f" Add one of: {', '.join(node)}." if isinstance(node, dict) else ""
    require(node is None or isinstance(node, int | float), f"The rule path {path!r} does not end at a number.{hint}")
    return node
