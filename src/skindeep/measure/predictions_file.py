"""`predictions.parquet`: the observations of an audit, with a row for each image and condition."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skindeep.core.errors import blame_input
from skindeep.core.folders import atomic
from skindeep.measure.observations import CLEAN, MAIN, Answers, Observations

PREDICTIONS = "predictions.parquet"
_GROUP, _STOPPED = "group:", b"stopped"
_ROWS_AT_A_TIME = 4096
_PROBABILITIES = pa.list_(pa.float64())


def _texts(texts: Iterable[str]) -> pa.Array:
    # A file's name need not be valid Unicode.
    return pa.array([text.encode(errors="backslashreplace").decode() for text in texts], pa.string())


def _lists(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).cast(_PROBABILITIES)


def _columns(seen: Observations) -> dict[str, np.ndarray]:
    subjects = {} if seen.subject_names is None else {"subject": seen.subject_names}
    return subjects | {_GROUP + column: values for column, values in seen.groups.items()}


def _tables(shift: str, seen: Observations, columns: Iterable[str]) -> Iterator[pa.Table]:
    names, labels, classes = _texts(seen.names), _texts(seen.labels), _texts(seen.output_names)
    own = {column: _texts(values.tolist()) for column, values in _columns(seen).items()}
    absent = pa.nulls(len(seen), pa.string())
    for condition, answers in seen.conditions.items():
        assert answers.score is not None and answers.label_score is not None
        for start in range(0, len(answers.rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            rows, outputs, probabilities = answers.rows[part], answers.outputs[part], answers.probabilities
            yield pa.table(
                {
                    "shift": pa.repeat(shift, len(rows)),
                    "condition": pa.repeat(condition, len(rows)),
                    "row": rows.astype(np.int64),
                    "path": names.take(rows),
                    "digest": seen.digests[rows],
                    "label": labels.take(rows),
                    "prediction": classes.take(outputs),
                    "correct": outputs == seen.truth[rows],
                    "label_index": seen.truth[rows].astype(np.int64),
                    "prediction_index": outputs.astype(np.int64),
                    "score": answers.score[part],
                    "label_score": answers.label_score[part],
                    "probabilities": (
                        pa.nulls(len(rows), _PROBABILITIES) if probabilities is None else _lists(probabilities[part])
                    ),
                    **{column: own.get(column, absent).take(rows) for column in columns},
                }
            )


def write_predictions(path: Path, sets: Mapping[str, Observations]) -> None:
    columns = list(_columns(sets[MAIN]))
    tables = (table for shift, seen in sets.items() for table in _tables(shift, seen, columns))
    first = next(tables)
    schema = first.schema.with_metadata({_STOPPED: json.dumps(sorted(sets[MAIN].stopped, key=str))})
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def read_predictions(path: Path, threshold: float | None) -> dict[str, Observations]:
    sets: dict[str, Observations] = {}
    with blame_input(f"Cannot read {path}"):
        table = pq.read_table(path)
        groups = table.select(["shift", "condition"]).append_column("at", [np.arange(len(table))])
        for group in groups.group_by(["shift", "condition"], use_threads=False).aggregate([("at", "list")]).to_pylist():
            part = table.take(group["at_list"])
            filled = {name: part[name] for name in part.column_names if not part[name].null_count}
            if group["condition"] == CLEAN:
                sets[group["shift"]] = _images(filled, threshold)
            sets[group["shift"]].conditions[group["condition"]] = _answers(filled)
        sets[MAIN].stopped.update(map(tuple, json.loads((table.schema.metadata or {}).get(_STOPPED, "[]"))))
    return sets


def _images(columns: Mapping[str, pa.ChunkedArray], threshold: float | None) -> Observations:
    texts = {name: np.array(columns[name].to_pylist()) for name in columns if name.startswith((_GROUP, "subject"))}
    subjects = texts.pop("subject", None)
    return Observations(
        columns["path"].to_pylist(),
        columns["digest"].to_numpy(),
        columns["label"].to_pylist(),
        columns["label_index"].to_numpy(),
        groups={name.removeprefix(_GROUP): values for name, values in texts.items()},
        subject_names=subjects,
        threshold=threshold,
    )


def _answers(columns: Mapping[str, pa.ChunkedArray]) -> Answers:
    rows, probabilities = columns["row"].to_numpy(), columns.get("probabilities")
    score, label_score = (columns[name].to_numpy() if name in columns else None for name in ("score", "label_score"))
    if probabilities is not None:
        probabilities = probabilities.combine_chunks().flatten().to_numpy().reshape(len(rows), -1)
    return Answers(rows, columns["prediction_index"].to_numpy(), score, label_score, probabilities)
