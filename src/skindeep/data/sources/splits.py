"""Telling from names that files or folders hold different splits, so that test and training images never mix."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from skindeep.core.errors import InputError, some

_WORDS = r"train(?:ing)?|val(?:id(?:ation|ate)?)?|dev(?:el(?:opment)?)?|eval(?:uation)?|test(?:ing)?"
_FOLDER = re.compile(rf"(?<![a-z])({_WORDS})(?=set|data|[^a-z]|$)")
_SHARD = re.compile(rf"(?<![a-z])(trainval|{_WORDS}|extra|hold-?out|unlabell?ed)(?=set|data|split|[^a-z]|$)")
# The hub numbers the shards of each split apart, whatever the split is called.
_HUB_SHARD = re.compile(r"(.+)-\d{5}-of-\d{5}")


def options_from_split(path: Path) -> list[str]:
    """The options that `skindeep split` noted for this file of its folder, such as `max=4095`."""
    summary = path.parent / "split.json"  # mostly absent, and other tools write files of this name too
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        name, *options = json.loads(summary.read_bytes())["sets"][path.stem]["data"].split("#")
        return options if name == path.name else []
    return []


def is_split(name: str) -> bool:
    return _FOLDER.fullmatch(name.lower()) is not None


def _split_folders(names: Iterable[str]) -> list[str]:
    """Names that differ only in a word for a split. One alone among others is a class: trains are photographed too."""
    names, alike = list(names), defaultdict(list)
    for name in names:
        if _FOLDER.search(name.lower()):
            alike[_FOLDER.sub("*", name.lower())].append(name)
    if len(names) == 1:
        return alike["*"]
    return next((group for group in alike.values() if len(group) > 1), [])


def refuse_split_folders(root: Path, names: Iterable[str]) -> None:
    if splits := _split_folders(names):
        raise InputError(f"{root} holds splits, not classes. Pass one of them: {some(root / s for s in splits)}.")


def _words_in(name: str) -> tuple[str, ...]:
    return tuple(_SHARD.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def _split_of(shard: Path) -> frozenset[str]:
    hub = _HUB_SHARD.match(shard.stem)
    return frozenset((*_words_in(shard.parent.name), *((hub[1].lower(),) if hub else _words_in(shard.stem))))


def refuse_mixed_shards(shards: list[Path]) -> None:
    examples = {split: shard for shard in shards if (split := _split_of(shard))}
    if len(examples) > 1:
        patterns = (s.with_name(re.sub(r"\d.*", "*", s.stem) + s.suffix) for s in examples.values())
        raise InputError(f"These Parquet files hold several splits. Pass one of them, in quotes: {some(patterns)}.")
