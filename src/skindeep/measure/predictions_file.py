"""`predictions.parquet`: the observations of an audit, with a row for each image and condition."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit, logit

from skindeep.core.errors import blame_input
from skindeep.core.folders import atomic
from skindeep.measure.observations import CLEAN, MAIN, Answers, Observations, Stratum

PREDICTIONS = "predictions.parquet"
_GROUP, _STOPPED, _ABSENT = "group:", b"stopped", b"absent"
_ROWS_AT_A_TIME = 4096
_BY_CLASS = pa.list_(pa.float64())


def _texts(texts: Iterable[str]) -> pa.Array:
    # A file's name need not be valid Unicode.
    return pa.array([text.encode(errors="backslashreplace").decode() for text in texts], pa.string())


def _lists(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).cast(_BY_CLASS)


def _columns(seen: Observations) -> dict[str, pa.Array]:
    subjects = {} if seen.subject_names is None else {"subject": pa.array(seen.subject_names, pa.int64())}
    return subjects | {_GROUP + column: _texts(values.tolist()) for column, values in seen.groups.items()}


def _tables(shift: str, seen: Observations, types: Mapping[str, pa.DataType]) -> Iterator[pa.Table]:
    names, labels, classes = _texts(seen.names), _texts(seen.labels), _texts(seen.output_names)
    own = {column: pa.nulls(len(seen), kind) for column, kind in types.items()} | _columns(seen)
    places = {row: place for place, one in seen.slices.items() for row in one.rows.tolist()}
    for condition, answers in seen.conditions.items():
        assert answers.score is not None and answers.label_score is not None
        for start in range(0, len(answers.rows), _ROWS_AT_A_TIME):
            part = slice(start, start + _ROWS_AT_A_TIME)
            rows, outputs, log_odds = answers.rows[part], answers.outputs[part], answers.log_odds
            slices = places if condition == CLEAN else {}
            unscored = pa.nulls(len(rows), _BY_CLASS)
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
                    "probabilities": unscored if log_odds is None else _lists(expit(log_odds[part])),
                    "log_odds": unscored if log_odds is None else _lists(log_odds[part]),
                    "look_alike": seen.is_look_alike[rows],
                    "slice": pa.array([*map(slices.get, rows.tolist())], pa.int64()),
                    **{column: values.take(rows) for column, values in own.items()},
                }
            )


def _all_tables(sets: Mapping[str, Observations]) -> Iterator[pa.Table]:
    types = {column: values.type for column, values in _columns(sets[MAIN]).items()}
    return (table for shift, seen in sets.items() for table in _tables(shift, seen, types))


def predictions_table(sets: Mapping[str, Observations]) -> pa.Table:
    return pa.concat_tables(_all_tables(sets))


def write_predictions(path: Path, sets: Mapping[str, Observations]) -> None:
    first = next(tables := _all_tables(sets))
    about = {_STOPPED: sorted(sets[MAIN].stopped, key=str), _ABSENT: {name: seen.absent for name, seen in sets.items()}}
    schema = first.schema.with_metadata({key: json.dumps(value) for key, value in about.items()})
    with atomic(path) as scratch, pq.ParquetWriter(scratch, schema, compression="zstd") as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def read_predictions(path: Path, threshold: float | None) -> dict[str, Observations]:
    sets: dict[str, Observations] = {}
    with blame_input(f"Cannot read {path}"):
        table = pq.read_table(path)
        about = {
            key: json.loads(text) for key, text in (table.schema.metadata or {}).items() if key in (_STOPPED, _ABSENT)
        }
        groups = table.select(["shift", "condition"]).append_column("at", [np.arange(len(table))])
        for group in groups.group_by(["shift", "condition"], use_threads=False).aggregate([("at", "list")]).to_pylist():
            part = table.take(group["at_list"])
            filled = {name: part[name] for name in part.column_names if not part[name].null_count}
            if group["condition"] == CLEAN:
                absent = [Stratum(*stratum) for stratum in about.get(_ABSENT, {}).get(group["shift"], ())]
                sets[group["shift"]] = _images(filled, threshold, absent)
            sets[group["shift"]].conditions[group["condition"]] = _answers(filled)
        sets[MAIN].stopped.update(map(tuple, about.get(_STOPPED, ())))
    return sets


def _images(columns: Mapping[str, pa.ChunkedArray], threshold: float | None, absent: list[Stratum]) -> Observations:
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
        absent=absent,
        look_alikes=columns["look_alike"].to_numpy() if "look_alike" in columns else None,
    )


def _answers(columns: Mapping[str, pa.ChunkedArray]) -> Answers:
    def matrix(name: str) -> np.ndarray:
        return columns[name].combine_chunks().flatten().to_numpy().reshape(len(columns[name]), -1)

    score, label_score = (columns[name].to_numpy() if name in columns else None for name in ("score", "label_score"))
    # Format 2 has only probabilities, and format 1 has neither.
    log_odds = matrix("log_odds") if "log_odds" in columns else None
    if log_odds is None and "probabilities" in columns:
        log_odds = logit(matrix("probabilities"))
    return Answers(columns["row"].to_numpy(), columns["prediction_index"].to_numpy(), score, label_score, log_odds)
