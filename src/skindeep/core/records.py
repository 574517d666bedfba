"""The base of what a result holds: typed inside, and JSON at the edge."""

from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from skindeep.core.folders import Json
from skindeep.core.rules import Range

T = TypeVar("T")
IfAny = Annotated[T | None, Field(exclude_if=lambda value: value is None)]  # JSON lacks the key in place of a null


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    def to_json(self) -> Json:
        return self.model_dump(mode="json")

    def field_values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).model_fields} | (self.model_extra or {})

    def replacing(self, **fields: Any) -> Self:
        """Unlike `model_copy`, it keeps no cached property."""
        return self.model_construct(self.model_fields_set | fields.keys(), **self.field_values() | fields)

    @classmethod
    def outline(cls) -> Json:
        """For rules, the fields that are annotated with their `Range`."""
        notes = ((name, note) for name, field in cls.model_fields.items() for note in field.metadata)
        return {name: note for name, note in notes if isinstance(note, Range)}
