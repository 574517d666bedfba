"""A model's answers on one image set, and `predictions.parquet`, which stores them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skindeep.core.errors import blame_input
from skindeep.core.folders import atomic
from skindeep.data.matching import name_key

CLEAN = "clean"
MAIN = ""  # the name of the audited set, among the shifts' names


class Answers(NamedTuple):
    rows: np.ndarray
    outputs: np.ndarray


@dataclass
class Predictions:
    names: list[str]
    digests: np.ndarray
    labels: list[str]  # as the data spells them
    truth: np.ndarray  # the output that each label matches
    conditions: dict[str, Answers] = field(default_factory=dict)

    def correct(self, condition: str = CLEAN) -> np.ndarray:
        series = np.full(len(self.truth), np.nan)
        if answers := self.conditions.get(condition):
            series[answers.rows] = answers.outputs == self.truth[answers.rows]
        return series

    def classes(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each label with its rows, in the order of the model's outputs."""
        order = np.argsort(self.truth, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(self.truth[order])) + 1):
            yield self.labels[rows[0]], rows

    def pairing_order(self) -> tuple[np.ndarray, list[tuple[int, str]]]:
        """The rows sorted by content and label, so that two audits of the same images line up."""
        spellings = {label: name_key(label) for label in set(self.labels)}
        keys = list(zip(self.digests.tolist(), map(spellings.__getitem__, self.labels), strict=True))
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return np.array(order), [keys[row] for row in order]


def _table(shift: str, predictions: Predictions, classes: pa.Array) -> Iterator[pa.Table]:
    # A file's name need not be valid Unicode.
    names = pa.array([name.encode(errors="backslashreplace").decode() for name in predictions.names])
    labels = pa.array([label.encode(errors="backslashreplace").decode() for label in predictions.labels])
    for condition, (rows, outputs) in predictions.conditions.items():
        yield pa.table(
            {
                "shift": pa.repeat(shift, len(rows)),
                "condition": pa.repeat(condition, len(rows)),
                "row": rows.astype(np.int64),
                "path": names.take(rows),
                "digest": predictions.digests[rows],
                "label": labels.take(rows),
                "prediction": classes.take(outputs),
                "correct": outputs == predictions.truth[rows],
                "label_index": predictions.truth[rows].astype(np.int64),
                "prediction_index": outputs.astype(np.int64),
            }
        )


def write_predictions(path: Path, sets: Mapping[str, Predictions], classes: Sequence[str]) -> None:
    tables = (table for shift, predictions in sets.items() for table in _table(shift, predictions, pa.array(classes)))
    first = next(tables)
    with atomic(path) as scratch, pq.ParquetWriter(scratch, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def read_predictions(path: Path) -> dict[str, Predictions]:
    sets: dict[str, Predictions] = {}
    with blame_input(f"Cannot read {path}"):
        table = pq.read_table(path)
        groups = table.select(["shift", "condition"]).append_column("at", [np.arange(len(table))])
        for group in groups.group_by(["shift", "condition"], use_threads=False).aggregate([("at", "list")]).to_pylist():
            part = table.take(group["at_list"])
            rows, digests, truth, outputs = (
                part[c].to_numpy() for c in ("row", "digest", "label_index", "prediction_index")
            )
            if group["condition"] == CLEAN:
                sets[group["shift"]] = Predictions(part["path"].to_pylist(), digests, part["label"].to_pylist(), truth)
            sets[group["shift"]].conditions[group["condition"]] = Answers(rows, outputs)
    return sets
