"""A figure with its 95% interval."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from skindeep.core.folders import Json

# The first audits stored these figures as plain numbers, with [low, high] under a key beside them or not at all.
# Users' programs read them so. Every other figure is {value, low, high}.
PLAIN_FIGURES = {
    "accuracy": "interval",
    "pull": "interval",
    "shape_bias": "interval",
    "drop": "drop_interval",
} | dict.fromkeys(
    ("gap", "mean_error", "shape_share", "texture_share", "same_class_accuracy", "other_class_accuracy"), ""
)


class Estimate(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def interval(self) -> list[float] | None:
        return None if self.low is None or self.high is None else [self.low, self.high]

    @property
    def sign(self) -> int:
        """The side of zero on which the whole interval lies, or 0."""
        return 0 if self.low is None or self.high is None else (self.low > 0) - (self.high < 0)

    def negated(self) -> "Estimate":
        return Estimate(*(None if figure is None else 0 - figure for figure in (self.value, self.high, self.low)))

    def to_json(self) -> Json:
        return self._asdict()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> Any:
        """In a record it is stored by its names, where pydantic would store a tuple as a list."""
        from pydantic_core import core_schema

        stored = core_schema.plain_serializer_function_ser_schema(cls.to_json)
        return core_schema.no_info_plain_validator_function(
            lambda given: given if isinstance(given, cls) else cls.from_json(given), serialization=stored
        )

    @classmethod
    def from_json(cls, stored: Json | None) -> "Estimate":
        return cls(stored["value"], stored["low"], stored["high"]) if stored else cls()

    @classmethod
    def at(cls, parent: Json, name: str) -> "Estimate":
        """The figure of that name, in either form. It is null if `parent` has none."""
        if isinstance(stored := parent.get(name), dict):
            return cls.from_json(stored)
        return cls(stored, *(parent.get(PLAIN_FIGURES.get(name, "")) or ()))


def estimates_in(tree: object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Estimate]]:
    """Each figure of a stored result, with its path."""
    if isinstance(tree, list):
        tree = {str(index): item for index, item in enumerate(tree)}
    if not isinstance(tree, dict):
        return
    if all(isinstance(tree.get(key, ""), int | float | None) for key in Estimate._fields):
        yield path, Estimate.from_json(tree)
    for key, item in tree.items():
        if key in PLAIN_FIGURES and PLAIN_FIGURES[key] in ("", *tree) and isinstance(item, int | float | None):
            yield (*path, key), Estimate.at(tree, key)
        yield from estimates_in(item, (*path, key))
