"""Arrow columns in the Hugging Face layout, as Parquet files and `datasets` hold them."""

import json
from pathlib import Path

import pyarrow as pa

from skindeep.core.folders import Json
from skindeep.data.cells import clean_name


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


def plain_cells(column: pa.ChunkedArray) -> list[object]:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)) or not len(column):
        return column.to_pylist()
    # Equal texts then share one object.
    coded = column.dictionary_encode(null_encoding="encode")
    texts = coded.chunks[-1].dictionary.to_pylist()
    return [texts[code] for chunk in coded.chunks for code in chunk.indices.to_numpy().tolist()]


def encoded_image(cell: object, folder: Path) -> tuple[str | None, bytes | Path]:
    """The name, if any, and the content of plain bytes or of `{bytes, path}`."""
    content, path = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (cell, None)
    return path, content if isinstance(content, bytes) else folder / path if path else b""
