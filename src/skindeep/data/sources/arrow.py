"""Arrow columns in the Hugging Face layout, as Parquet files and `datasets` hold them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from skindeep.core.folders import Json
from skindeep.data.cells import clean_name

_ROWS_AT_ONCE = 100_000


def _names(feature: Json | list[Json]) -> list[str] | None:
    if isinstance(feature, list):
        return _names(feature[0])
    if "feature" in feature:
        return _names(feature["feature"])
    names = feature.get("names")
    return [clean_name(str(name)) for name in names] if isinstance(names, list) and names else None


def class_names_in(schema: pa.Schema) -> dict[str, list[str]]:
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {column: names for column, feature in features.items() if (names := _names(feature))}


def holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def plain_cells(column: pa.ChunkedArray, rows: np.ndarray) -> list[object]:
    cells: list[object] = []
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        wanted = rows[start : start + _ROWS_AT_ONCE]
        # `take` copies all that it is given into one array.
        part = column[wanted.min() : wanted.max() + 1].take(wanted - wanted.min()).to_pylist()
        texts: dict[str, str] = {}  # equal texts share one object
        cells += [texts.setdefault(cell, cell) if isinstance(cell, str) else cell for cell in part]
    return cells


def encoded_image(cell: object, folder: Path) -> tuple[str | None, bytes | Path]:
    """The name, if any, and the content of plain bytes or of `{bytes, path}`."""
    content, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    return path, content if isinstance(content, bytes) else folder / path if path else b""
