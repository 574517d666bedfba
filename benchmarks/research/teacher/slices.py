"""Slices among pets of which one in ten has the other fur, and among random errors. See docs/results/teacher.md.

Takes the run that was trained on `#part=a`, and a folder for the audit.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

import skindeep
from benchmarks.research.common import data
from skindeep.core.hardware import pick_device
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.data.reader import Reader
from skindeep.measure.observations import CLEAN, MAIN, Answers, Observations
from skindeep.measure.slices import find_slices
from skindeep.models.teacher import Teacher, open_teacher

SHUFFLES, SIDE = 100, 112


def false_alarms(seen: Observations, pixels: torch.Tensor, random: np.random.Generator) -> int:
    """The model's answers are dealt out anew within each class."""
    teacher, answers, alarms = open_teacher(None, (SIDE, SIDE), pick_device(None)), seen.under(CLEAN), 0
    assert isinstance(teacher, Teacher) and answers.label_score is not None
    for _ in range(SHUFFLES):
        dealt = np.arange(len(seen))
        for rows in seen.classes.values():
            dealt[rows] = random.permutation(rows)
        shuffled = Answers(answers.rows, answers.outputs[dealt], label_score=answers.label_score[dealt])
        other, order = replace(seen, conditions={CLEAN: shuffled}), random.permutation(len(seen))
        alarms += bool(find_slices(other, order, lambda rows: [pixels[rows]] * bool(len(rows)), teacher, 1).slices)
    return alarms


if __name__ == "__main__":
    random, table, out = np.random.default_rng(2026), pq.read_table(data("pets-test.parquet")), Path(sys.argv[2])
    is_other = np.array(table["part"].to_pylist()) != "a"
    rows = np.r_[np.flatnonzero(~is_other), random.choice(np.flatnonzero(is_other), (~is_other).sum() // 9, False)]
    out.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.take(rows), images := out / "pets.parquet")
    result = skindeep.audit(sys.argv[1], images, probes=[], describe=True, out=out / "audit")
    seen = result.observations[MAIN]
    for place, found in enumerate(result.to_dict()["slices"]):
        share = is_other[rows[seen.slices[place].rows]].mean()
        print(
            *(found[key] for key in ("label", "images", "accuracy", "others", "description")), f"other fur: {share:.0%}"
        )
    (batch,) = Reader(open_data(images), Preprocess((SIDE, SIDE))).batches(len(rows), "Reading")
    assert np.array_equal(batch.digests, seen.digests)
    print(f"With random errors, {false_alarms(seen, batch.pixels, random)} of {SHUFFLES} searches report a slice.")
