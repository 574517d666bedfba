"""SPEC strings and TOML tables, turned into typed dataclasses. An unknown key is an error."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from skindeep.core.errors import blame_input, require, unknown
from skindeep.core.folders import Json

T = TypeVar("T")
MAX_CONFIG_BYTES = 1 << 20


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
    pairs, hints = parse_pairs(options.split(",") if options else [], repr(spec)), get_type_hints(registry[name])
    if from_pairs := getattr(registry[name], "from_pairs", None):  # for keys that are no fields
        return from_pairs(pairs)
    # Commas part a SPEC's keys, so its lists are written 1-3-5.
    lists = {key for key, kind in hints.items() if re.match(r"tuple\[(int|float)", str(kind))}
    values = {key: text.split("-") if key in lists else text for key, text in pairs.items()}
    return build(registry[name], values, f"{kind} {name}")


def options_of(spec: Any) -> Json:
    return {field.name: getattr(spec, field.name) for field in fields(spec) if field.init}


def build(cls: type[T], values: Mapping[str, object], where: str) -> T:
    return convert(dict(values), cls, where)


def convert(value: Any, kind: Any, where: str) -> Any:
    from skindeep.core.validation import validated  # here, since `--help` needs no pydantic

    return validated(value, kind, where)


def numbers(value: Any, where: str) -> tuple[float, ...]:
    """From text with commas, a number, or lists, arrays and tensors of any depth."""
    value = value.split(",") if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return (convert(value, float, where),)
    parts = ((convert(item, float, where),) if isinstance(item, str) else numbers(item, where) for item in value)
    return tuple(number for part in parts for number in part)


def require_within(owner: object, low: float, high: float, *keys: str) -> None:
    """Each of these attributes that is set must lie in the range."""
    for key in keys:
        if (value := getattr(owner, key)) is not None:
            require(value >= low, f"{key} must be at least {low:,}, found {value}.")
            require(value <= high, f"{key} may be at most {high:,}, found {value}.")
