"""`harden` on pets, actions and leaves, with no shift given. See docs/results/cures.md."""

from dataclasses import replace
from itertools import product
from statistics import mean
from typing import NamedTuple

import numpy as np

import skindeep
from benchmarks.research.common import SEEDS, Job, data, over_seeds, percent, print_table, run_jobs
from benchmarks.research.cure_runs import PRECISION, RESNET, SIDE, Hardening, accuracy, as_classifier, kept
from skindeep.core.folders import Json
from skindeep.data.imageset import ImageSet, open_data
from skindeep.models.load import Model

FULL, THIRD = 850, 280  # steps
HALVES = ("even", "odd")  # rows of a shift


class Task(NamedTuple):
    train: str
    val: str
    shift: str
    start_steps: int = 75


def task_of(name: str) -> Task:
    if name == "leaves":
        return Task(*(data(f"leaves-{part}.parquet") for part in ("lab-train", "lab-test", "field")), 100)
    if name == "actions":
        if not (folder := kept("actions")).exists():
            skindeep.split(data("actions-train.parquet"), out=folder, val=0.2, test=0)
        return Task(str(folder / "train.parquet"), str(folder / "val.parquet"), data("actions-test.parquet"))
    train, test = data("pets-train.parquet"), data("pets-test.parquet")
    if name == "pets":
        return Task(f"{train}#part=a", f"{test}#part=a", f"{test}#part=b|b-few")
    return Task(f"{train}#part=a|b-few", f"{test}#part=a|b-few", test)


def half_of(shift: str, half: str) -> ImageSet:
    images = open_data(shift)
    return replace(images, rows=images.rows[HALVES.index(half) :: 2])


def scores(model: Model, task: Task) -> Json:
    found = {"clean": accuracy(model, task.val)} | {half: accuracy(model, half_of(task.shift, half)) for half in HALVES}
    if "#" not in task.shift and open_data(task.shift).has_column("fur"):
        found["worst"] = worst_pair(model, task)
    return found


def worst_pair(model: Model, task: Task) -> float:
    """Of a class and a fur, on the test images that no audit saw, and those of part a."""
    images = open_data(f"{task.shift}#part=a|b")
    seen = skindeep.audit(model, images, probes=[], groups=["fur"], precision=PRECISION)._sets[""]
    pairs = np.char.add(np.array(seen.labels, str), seen.groups["fur"].astype(str))
    return float(min(seen.correct()[pairs == pair].mean() for pair in set(pairs)))


def experiment(name: str, way: str, steps: int, seed: int) -> Json:
    """`way` is the whole `command`, its two fine-tunings (`both`), or its cure alone, perhaps with more to go by."""
    task, start, out = task_of(name), kept(f"{name}-start"), kept(f"{name}-{way}-{steps}-{seed}")
    skindeep.train(RESNET, task.train, out=start, method="erm", size=SIDE, steps=task.start_steps, lr=3e-4)
    models: dict[str, Model] = {"start": start}
    if way == "command":
        content = skindeep.harden(start, task.train, val=task.val, out=out, steps=steps, seed=seed).to_dict()
        models |= {"control": out / "control", "cure": out, "alternative": out / "alternative"}
        about = {"method": content["cure"]["method"], "recommended": content["recommended"]}
    else:
        groups, unlabelled = ["fur"] * (way == "group"), half_of(task.shift, way) if way in HALVES else None
        settings = {"steps": steps, "seed": seed}
        hardening = Hardening(as_classifier(start), task.train, task.val, settings, groups, unlabelled)
        models |= {"control": hardening.control(out / "control")} if way == "both" else {}
        models["cure"] = cured = hardening.cure(out / "cure")
        about = {"method": hardening.prescription.method, "recommended": hardening.recommended(cured)}
    return about | {"models": {row: scores(model, task) for row, model in models.items()}}


def print_results(results: dict[Job, Json]) -> None:
    rows = []
    for job, runs in over_seeds(results).items():
        for row, first in runs[0]["models"].items():
            found = [run["models"][row] for run in runs]
            figures = [
                percent(one[key] for one in found) if key in first else "" for key in ("clean", *HALVES, "worst")
            ]
            rows.append([*job, len(runs), row, *figures, percent(mean(map(one.get, HALVES)) for one in found)])
    print("A way that names a half had that half as --unlabelled, so only the other is held out.\n")
    print_table(["Task", "Way", "Steps", "Seeds", "Model", "Clean", *HALVES, "Worst pair", "Shift"], rows)


if __name__ == "__main__":
    ways = [
        *product(("pets", "few", "actions", "leaves"), ("command", "both", "cure")),
        ("few", "group"),
        *product(["leaves"], HALVES),
    ]
    print_results(run_jobs(experiment, [(*way, *run) for way in ways for run in product((FULL, THIRD), SEEDS)]))
