"""Leaves from the lab to the field: `harden` with and without unlabelled images. See docs/results/cures.md."""

from dataclasses import replace
from itertools import product
from operator import itemgetter

import skindeep
from benchmarks.research.common import SEEDS, data, run_jobs
from benchmarks.research.cure_runs import (
    BUDGETS,
    RESNET,
    SIDE,
    TEACHER,
    accuracy,
    as_classifier,
    frozen,
    hardened,
    kept,
    plain,
    print_rows,
    reliance_audit,
    steps_for,
)
from skindeep.core.folders import Json
from skindeep.data.imageset import ImageSet, open_data
from skindeep.models.classifier import Classifier

HALVES = ("even", "odd")  # rows of `leaves-field`; the recipe was developed on the even ones
VIT = "timm:vit_tiny_patch16_224.augreg_in21k_ft_in1k"
ROWS = (
    "plain",
    "control",
    "cure",
    *map("_".join, product(("unlabelled", "teacher"), HALVES)),
    "vit_control",
    "vit_cure",
)


def field(half: str) -> ImageSet:
    images = open_data(data("leaves-field.parquet"))
    return replace(images, rows=images.rows[HALVES.index(half) :: 2])


def starting_model(name: str) -> Classifier:
    if not (folder := kept(f"leaves-{name}") / "model.safetensors").exists():
        model, rate = (VIT, 1e-4) if name == "vit" else (RESNET, 3e-4)
        config = {"size": SIDE, "steps": 300, "lr": rate, "crop": 0.6, "flip": True}
        skindeep.train(model, data("leaves-lab-train.parquet"), out=folder.parent, method="erm", config=config)
    return as_classifier(folder.parent)


def experiment(row: str, views: int, seed: int) -> Json:
    lab, test, out = (
        data("leaves-lab-train.parquet"),
        data("leaves-lab-test.parquet"),
        kept(f"leaves-{row}-{views}-{seed}"),
    )
    name, method = "vit" if row.startswith("vit") else "resnet", ""
    start = starting_model(name)
    if row.endswith("start"):
        model = start
    elif row == "frozen":
        model = frozen(lab, views)
    elif row == "plain":
        model = plain(start, lab, views, seed, out)
    else:
        kind, _, half = row.partition("_")
        audit, teacher = reliance_audit(start, test, f"leaves-{name}"), TEACHER if kind == "teacher" else None
        settings = {"steps": steps_for(views), "seed": seed} | ({"teacher_size": 154} if teacher else {})
        unlabelled = field(half) if half in HALVES else None
        model, method = hardened(start, lab, audit, settings, out, row.endswith("control"), unlabelled, teacher)
    return {"method": method, "lab": accuracy(model, test)} | {half: accuracy(model, field(half)) for half in HALVES}


if __name__ == "__main__":
    jobs = [("start", 0, 0), ("vit_start", 0, 0), ("frozen", BUDGETS[0], 0), *product(ROWS, BUDGETS, SEEDS)]
    columns = {name: itemgetter(name) for name in ("lab", *HALVES)}
    print("A row that names a half had that half as --unlabelled, so only the other is held out.\n")
    print_rows(
        run_jobs(experiment, jobs), ["Row", "Views"], columns | {"field": lambda run: (run["even"] + run["odd"]) / 2}
    )
