"""pydantic for what users type: text may stand for a number, nothing else is coerced, and errors are in our words."""

import re
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticCustomError, SchemaValidator, core_schema

from skindeep.core.errors import InputError, require, unknown

_WORDS = {"int": "a whole number", "float": "a number", "finite": "a number", "bool": "true or false", "string": "text"}
_RANGE = re.compile(r"\d\s*(-|,|:|\.\.| )\s*\d")


def validated(value: Any, kind: Any, where: str) -> Any:
    try:
        return _validator(kind).validate_python(value)
    except ValidationError as errors:
        error = errors.errors()[0]
    fault, found, path, context = error["type"], error["input"], error["loc"], error.get("ctx", {})
    where = " in ".join([*(key for key in reversed(path) if isinstance(key, str)), where])
    if fault == "value_error":  # from a dataclass's own checks
        raise context["error"]
    if fault == "unknown_key":
        raise unknown(f"key of {where}:", context["key"], context["known"])
    if fault == "literal_error":
        raise unknown(f"value of {where}:", str(found), re.findall("'(.*?)'", context["expected"]))
    require(fault != "missing", f"The key {where} is missing.")
    advice = " List each number, as in [1, 2, 3]." if path[-1:] == (0,) and _RANGE.search(str(found)) else ""
    raise InputError(f"Expected {_WORDS.get(fault.partition('_')[0], 'a table')} for {where}, found {found!r}.{advice}")


@cache
def _validator(kind: Any) -> SchemaValidator:
    return SchemaValidator(_as_typed(TypeAdapter(kind).core_schema))


def _as_typed(schema: Any) -> Any:
    """The schema, with `_read` before each part that takes a user's value."""
    if not isinstance(schema, dict):
        return list(map(_as_typed, schema)) if isinstance(schema, list) else schema
    schema = {key: _as_typed(part) for key, part in schema.items()}
    if schema.get("type") not in ("int", "float", "bool", "str", "tuple", "dataclass-args"):
        return schema
    schema |= {"strict": True, "allow_inf_nan": False}
    return core_schema.no_info_before_validator_function(partial(_read, schema), schema)


def _read(schema: Any, value: Any) -> Any:
    kind, value = schema["type"], value.item() if isinstance(value, np.generic) else value
    if kind == "tuple":
        return tuple(value) if isinstance(value, list | tuple) else (value,)
    if kind == "dataclass-args" and isinstance(value, dict):
        known = [field["name"] for field in schema["fields"] if field.get("init", True)]
        if others := [key for key in value if key not in known]:
            raise PydanticCustomError("unknown_key", "", {"key": others[0], "known": known})
    with suppress(KeyError, ValueError, ArithmeticError):  # pydantic then refuses the text
        return _from_text(value, kind) if isinstance(value, str) else value
    return value


def _from_text(text: str, kind: str) -> Any:
    if kind == "bool":
        return {"true": True, "false": False}[text.lower()]
    if kind == "float":
        numerator, slash, denominator = text.partition("/")
        return float(numerator) / float(denominator) if slash else float(text)
    return int(text) if kind == "int" else text
