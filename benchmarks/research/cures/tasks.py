"""Seven tasks with a new site, as Parquet files, each with its starting model."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import skindeep
from benchmarks.research.common import data

RESNET, SIDE = "timm:resnet18.tv_in1k", 112
MOST_AT_HOME, MOST_CLEAN, MOST_AT_SITE, LABELS_OF_A_CLASS = 1200, 200, 600, 5
# Home and the site, each as a file and perhaps a column's value.
TASKS = {
    "sketch": (("pacs-112-photo",), ("pacs-112-sketch",)),
    "cartoon": (("pacs-112-photo",), ("pacs-112-cartoon",)),
    "leaves": (("leaves-lab-train",), ("leaves-field",)),
    "actions": (("actions-train",), ("actions-test",)),
    "pets": (("pets-train", "part", "a"), ("pets-test", "part", "b")),
    "hands": (("hands", "source", "ankara"), ("hands", "source", "massey")),
    "blood": (("blood", "source", "tecom"), ("blood", "source", "bccd")),
}


class Task(NamedTuple):
    start: Path
    train: Path
    val: Path
    shift: Path  # one half of the site
    pool: Path  # the other half
    labelled: Path  # five of each class, from the pool
    rest: Path  # of the pool


def kept(name: str) -> Path:
    """Starting models and unfinished runs stay in the folder that SKINDEEP_MODELS names."""
    return Path(os.environ["SKINDEEP_MODELS"]) / name


def shuffled(name: str, column: str | None = None, value: str | None = None) -> pa.Table:
    table = pq.read_table(data(f"{name}.parquet"))
    table = table.filter(pc.field(column) == value) if column else table
    return table.take(np.random.default_rng(0).permutation(len(table)))


def halves(table: pa.Table, share: float) -> tuple[pa.Table, pa.Table]:
    """The first has about that share of each class or, where subjects are known, of the subjects' images."""
    if "subject" in table.column_names:
        subjects = np.array(table["subject"])
        names, sizes = np.unique(subjects, return_counts=True)
        order = np.random.default_rng(0).permutation(len(names))
        first = np.isin(subjects, names[order][sizes[order].cumsum() - sizes[order] / 2 < share * len(table)])
    else:
        labels = np.array(table["label"])
        first = places_in_class(labels) < share * (labels == labels[:, None]).sum(1)
    return table.filter(first), table.filter(~first)


def places_in_class(labels: np.ndarray) -> np.ndarray:
    return np.tril(labels == labels[:, None], -1).sum(1)


def task_of(name: str) -> Task:
    home, site = TASKS[name]
    task = Task(kept(f"{home[0]}-start"), *(kept(f"{name}-{part}.parquet") for part in Task._fields[1:]))
    if not task.rest.exists():
        images = shuffled(*home)[: MOST_AT_HOME + MOST_CLEAN]
        val, train = halves(images, min(0.25, MOST_CLEAN / len(images)))
        shift, pool = halves(shuffled(*site)[:MOST_AT_SITE], 0.5)
        has_label = places_in_class(np.array(pool["label"])) < LABELS_OF_A_CLASS
        parts = train, val, shift, pool, pool.filter(has_label), pool.filter(~has_label)
        for path, part in zip(task[1:], parts, strict=True):
            pq.write_table(part, path)
    if not (task.start / "model.safetensors").exists():
        skindeep.train(RESNET, task.train, out=task.start, method="erm", size=SIDE, steps=70, lr=3e-4)
    return task
