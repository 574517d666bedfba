"""SPEC strings and TOML tables, turned into typed dataclasses. An unknown key is an error."""

import math
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.folders import Json

T = TypeVar("T")
MAX_CONFIG_BYTES = 1 << 20
_hints: Callable[[type], dict[str, object]] = cache(get_type_hints)
_NUMBERS: dict[type, type] = {int: Integral, float: Real}
_WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", dict: "a table"}


def read_text(path: Path, limit: int) -> str:
    require(path.is_file(), f"No such file: {path}")
    require(path.stat().st_size <= limit, f"{path} is larger than the limit of {limit >> 20} MiB for such a file.")
    with blame_input(f"Cannot read {path}. Save it as UTF-8 text"):
        text = path.read_text(encoding="utf-8-sig")
    require("\0" not in text, f"Cannot read {path}. Save it as UTF-8 text.")
    return text


def read_toml(path: Path) -> Json:
    with blame_input(f"{path} is not valid TOML"):
        return tomllib.loads(read_text(path, MAX_CONFIG_BYTES))


def parse_pairs(items: Iterable[str], where: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        key, equals, value = (part.strip() for part in item.partition("="))
        require(key and equals and value, f"Expected NAME=VALUE in {where}, found {item!r}.")
        require(key not in pairs, f"{key!r} is given twice in {where}.")
        pairs[key] = value
    return pairs


def parse_spec(spec: str, registry: Mapping[str, type[T]], kind: str) -> T:
    """Build the registry's dataclass that `name:key=value,key=value` describes."""
    name, _, options = (part.strip() for part in spec.partition(":"))
    if name not in registry:
        raise unknown(kind, name, registry)
    pairs, hints = parse_pairs(options.split(",") if options else [], repr(spec)), _hints(registry[name])
    if from_pairs := getattr(registry[name], "from_pairs", None):  # for keys that are no fields
        return from_pairs(pairs)
    # Commas part a SPEC's keys, so its lists are written 1-3-5.
    values = {key: text.split("-") if _lists_numbers(hints.get(key)) else text for key, text in pairs.items()}
    return build(registry[name], values, f"{kind} {name}")


def _lists_numbers(kind: object) -> bool:
    if get_origin(kind) is UnionType:
        return any(map(_lists_numbers, get_args(kind)))
    return get_origin(kind) is tuple and get_args(kind)[0] in _NUMBERS


def options_of(spec: Any) -> Json:
    return {field.name: getattr(spec, field.name) for field in fields(spec) if field.init}


def build(cls: type[T], values: Mapping[str, object], where: str) -> T:
    known = {field.name: field for field in fields(cls) if field.init}  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise unknown(f"key of {where}:", key, known)
    for name, field in known.items():
        has_default = field.default is not MISSING or field.default_factory is not MISSING
        require(has_default or name in values, f"The key {name!r} is missing in {where}.")
    hints = _hints(cls)
    return cls(**{key: convert(value, hints[key], f"{key} in {where}") for key, value in values.items()})


def convert(value: Any, kind: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else convert(value, next(a for a in arguments if a is not NoneType), where)
    if origin is Literal:
        if value not in arguments:
            raise unknown(f"value of {where}:", str(value), arguments)
        return value
    if origin is tuple:
        if isinstance(value, str) and arguments[0] in _NUMBERS and re.search(r"\d\s*(-|,|:|\.\.| )\s*\d", value):
            raise InputError(f"Expected a list for {where}, found {value!r}. List each number, as in [1, 2, 3].")
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(item, arguments[0], where) for item in items)
    if origin is dict:
        items = _scalar(value, dict, where).items()
        return {key: convert(item, arguments[1], f"{key} of {where}") for key, item in items}
    if isinstance(kind, type) and is_dataclass(kind):
        return build(kind, _scalar(value, dict, where), where)
    return value if kind is Any else _scalar(value, kind, where)


def numbers(value: Any, where: str) -> tuple[float, ...]:
    """From text with commas, a number, or lists, arrays and tensors of any depth."""
    value = value.split(",") if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return (_scalar(value, float, where),)
    parts = ((_scalar(item, float, where),) if isinstance(item, str) else numbers(item, where) for item in value)
    return tuple(number for part in parts for number in part)


def require_within(owner: object, low: float, high: float, *keys: str) -> None:
    """Each of these attributes that is set must lie in the range."""
    for key in keys:
        if (value := getattr(owner, key)) is not None:
            require(value >= low, f"{key} must be at least {low:,}, found {value}.")
            require(value <= high, f"{key} may be at most {high:,}, found {value}.")


def _scalar(value: Any, kind: type, where: str) -> Any:
    try:
        parsed = _from_text(value, kind) if isinstance(value, str) else value
        # NumPy's numbers count too, but not Python's booleans.
        if isinstance(parsed, _NUMBERS.get(kind, ())) and not isinstance(parsed, bool):
            parsed = kind(parsed)
    except (KeyError, ValueError, ArithmeticError):
        parsed = None
    if type(parsed) is not kind or (isinstance(parsed, float) and not math.isfinite(parsed)):
        raise InputError(f"Expected {_WORDS[kind]} for {where}, found {value!r}.")
    return parsed


def _from_text(text: str, kind: type) -> Any:
    if kind is bool:
        return {"true": True, "false": False}[text.lower()]
    if kind is float:
        numerator, slash, denominator = text.partition("/")
        return float(numerator) / float(denominator) if slash else float(text)
    return int(text) if kind is int else text
