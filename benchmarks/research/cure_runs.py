"""What the benchmarks of cures share: a budget of views, the rows that each table has, and the steps of `harden`."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

import skindeep
from benchmarks.research.common import Job, over_seeds, percent, print_table
from skindeep.core.folders import Json, write_json
from skindeep.core.hardware import autocast, pick_device, pick_precision
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import Data, open_data, open_unlabelled
from skindeep.learn.head import fit_head
from skindeep.learn.ranks import Ranks
from skindeep.measure.comparison import NamedAudit
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model
from skindeep.workflows.harden_plans import control_plan, cure_plan
from skindeep.workflows.train import Plan, prepare, run_plan

RESNET, TEACHER, SIDE, BATCH = "timm:resnet18.tv_in1k", "hf:facebook/dinov2-small", 112, 32
# Training views, with those on which the head is fitted. The last is the budget; the others are for a small machine.
BUDGETS = (3_000, 6_000, 10_000, 30_000)
DEVICE = pick_device(None)
PRECISION = pick_precision("auto", DEVICE, training=True)


def kept(name: str) -> Path:
    """Starting models, their audits and unfinished runs stay in the folder that SKINDEEP_MODELS names."""
    return Path(os.environ["SKINDEEP_MODELS"]) / name


def steps_for(views: int, fits_head: bool = True) -> int:
    return int(views / BATCH / (1.1 if fits_head else 1)) // 5 * 5


def accuracy(model: Model, images: Data, limit: int | None = None) -> float:
    return float(
        skindeep.audit(model, images, probes=[], limit=limit, precision=PRECISION).to_dict()["clean"]["accuracy"]
    )


def plain(model: Model, images: Data, views: int, seed: int, out: Path | None, **options: object) -> Classifier:
    config = {"steps": steps_for(views, fits_head=False), "lr": 3e-4, "crop": 0.6, "flip": True, **options}
    return skindeep.train(model, images, out=out, method="erm", seed=seed, config=config).model


def frozen(images: Data, views: int) -> Classifier:
    """ImageNet's features, and a head fitted on the images as they are."""
    plan = Plan(RESNET, [open_data(images)], {"method": "erm"}, ModelOptions(size=SIDE))
    trainer = prepare(plan, DEVICE, Ranks()).loop.trainer
    rows = np.random.default_rng(0).permutation(len(trainer.store))[:views]
    batches = trainer.store.fetch(np.array_split(rows, 1 + len(rows) // BATCH))
    inputs = ((trainer.objective.inputs(pixels, indices), labels) for pixels, labels, indices in batches)
    fit_head(trainer.classifier, inputs, autocast(DEVICE, PRECISION))
    return trainer.classifier


def reliance_audit(start: Classifier, held_out: Data, name: str) -> Json:
    if not (path := kept(f"{name}-audit.json")).exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(path, skindeep.audit(start, held_out, probes=["reliance"], limit=300, precision=PRECISION).to_dict())
    found: Json = json.loads(path.read_text())
    return found


def hardened(
    start: Classifier,
    images: Data,
    audit: Json,
    settings: Json,
    out: Path | None,
    control: bool = False,
    unlabelled: Data | None = None,
    teacher: Model | None = None,
) -> tuple[Classifier, str]:
    """One of the two models that `harden` makes, and its method. `harden`'s closing audits would cost as much again."""
    pool = None if unlabelled is None else open_unlabelled(unlabelled)
    asked = Plan(start, [open_data(images)], settings, keep_head=True, unlabelled=pool, teacher=teacher)
    plan, cure = cure_plan(asked, NamedAudit("before", audit, {}), ())
    if control:
        trainer = prepare(plan, DEVICE, Ranks()).loop.trainer
        run = {"settings": asdict(trainer.settings), "views": trainer.objective.recipe.views.count}
        plan = control_plan(plan, cure, run)
    turned = ", turned" if plan.settings.get("turn") else ""
    return run_plan(plan, out, DEVICE).model, f"{plan.settings['method']}{turned}"


def as_classifier(model: Model, **options: object) -> Classifier:
    return load_model(model, ModelOptions(**options), DEVICE, lambda: (3, SIDE, SIDE), to_train=True)  # type: ignore[arg-type]


def print_rows(results: dict[Job, Json], header: Sequence[str], columns: dict[str, Callable[[Json], float]]) -> None:
    rows = [
        [*job, len(runs), *(percent(map(read, runs)) for read in columns.values())]
        for job, runs in over_seeds(results).items()
    ]
    print_table([*header, "Seeds", *columns], rows)
