"""What the Python interface returns."""

from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, eq=False)
class Result:
    _content: dict[str, Any] = field(repr=False)
    out: Path | None

    def to_dict(self) -> dict[str, Any]:
        """The same content as the command's JSON file."""
        return deepcopy(self._content)

    @property
    def passed(self) -> bool:
        """Whether every `require` rule held."""
        return all(rule["passed"] for rule in self._content.get("rules", []))
