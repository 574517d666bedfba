"""The `--classes` file: a model's class names in the order of its outputs."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skindeep.core.errors import blame_input, require
from skindeep.core.folders import PathLike
from skindeep.core.specs import read_text

MAX_BYTES = 64 << 20


def read_classes(source: PathLike | Sequence[str]) -> list[str]:
    if not isinstance(source, str | os.PathLike):
        return [str(name) for name in source]
    path = Path(source).expanduser()
    text = read_text(path, MAX_BYTES).strip()
    if path.suffix.lower() != ".json":
        return [line.strip() for line in text.splitlines() if line.strip()]
    with blame_input(f"Cannot read {path} as a JSON list or map of class names"):
        content = json.loads(text)
        if isinstance(content, dict):
            content = _in_order(content.get("id2label", content), path)
        require(isinstance(content, list), f"{path} must hold a list of names, or a map between indices and names.")
        # A pair, as in ImageNet's usual index file, is a WordNet id and a name.
        return [" ".join(name) if isinstance(name, list) else str(name).strip() for name in content]


def _in_order(mapping: dict[str, Any], path: Path) -> list[Any]:
    if all(isinstance(value, int) for value in mapping.values()):
        pairs = [(index, name) for name, index in mapping.items()]
    else:
        require(
            all(key.strip().isdigit() for key in mapping), f"{path} must map indices to names, or names to indices."
        )
        pairs = [(int(index), name) for index, name in mapping.items()]
    pairs.sort(key=lambda pair: pair[0])
    require([i for i, _ in pairs] == list(range(len(pairs))), f"The indices in {path} must count from 0 without gaps.")
    return [name for _, name in pairs]
