"""What the Python interface returns."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from skindeep.core.folders import Json
from skindeep.core.messages import printable


@dataclass(frozen=True, eq=False)
class Result:
    _content: Json = field(repr=False)
    out: Path | None
    _text: Callable[[Json], str] = field(repr=False, kw_only=True)

    def to_dict(self) -> Json:
        """The same content as the command's JSON file."""
        return deepcopy(self._content)

    @property
    def passed(self) -> bool:
        """Whether every `require` rule held."""
        return all(rule["passed"] for rule in self._content.get("rules", []))

    def __str__(self) -> str:
        """What the command prints: the finding, and the outcome of each rule."""
        outcomes = "\n".join(map(_outcome, self._content.get("rules", [])))
        return printable("\n\n".join(filter(None, [self._text(self._content), outcomes])))


def _outcome(rule: Json) -> str:
    found = "null" if rule["value"] is None else format(rule["value"], ".6g")
    return f"{'Passed' if rule['passed'] else 'FAILED'}: {rule['rule']} (found {found})"
