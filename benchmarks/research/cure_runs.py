"""What the benchmarks of cures share: a budget of views, the rows that each table has, and the steps of `harden`."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import skindeep
from benchmarks.research.common import Job, over_seeds, percent, print_table
from skindeep.core.folders import Json
from skindeep.core.hardware import autocast, pick_device, pick_precision
from skindeep.core.options import Columns, ModelOptions
from skindeep.data.imageset import Data, open_data, open_unlabelled
from skindeep.learn.head import fit_head
from skindeep.learn.ranks import Ranks
from skindeep.measure.observations import MAIN
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.reliance import Reliance
from skindeep.measure.verdict import judge
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model
from skindeep.models.teacher import open_teacher
from skindeep.workflows.audit import run_audit
from skindeep.workflows.audit_plan import AuditPlan
from skindeep.workflows.compare import open_audit
from skindeep.workflows.harden_plans import control_plan, cure_plan
from skindeep.workflows.harden_sets import scan_training
from skindeep.workflows.train import Plan, prepare, run_plan

RESNET, TEACHER, SIDE, BATCH = "timm:resnet18.tv_in1k", "hf:facebook/dinov2-small", 112, 32
# Training views, with those on which the head is fitted. The last is the budget; the others are for a small machine.
BUDGETS = (3_000, 6_000, 10_000, 30_000)
DEVICE = pick_device(None)
PRECISION = pick_precision("auto", DEVICE, training=True)


def kept(name: str) -> Path:
    """Starting models and unfinished runs stay in the folder that SKINDEEP_MODELS names."""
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


class Hardening:
    """`harden` step by step, so that a job can leave out the control, the alternative and the probes of no cue."""

    def __init__(
        self,
        start: Classifier,
        data: Data,
        val: Data,
        settings: Json,
        groups: Sequence[str] = (),
        unlabelled: Data | None = None,
    ) -> None:
        images, columns, seed = open_data(data), Columns(groups), settings.get("seed", 0)
        finder = open_teacher(None, start.preprocess.size, DEVICE)
        exam = AuditPlan({MAIN: open_data(val)}, parse_probes("reliance"), DEVICE, seed, columns, teacher=finder)
        self._exam = replace(exam, may_quicken=True, scan=scan_training(images, columns, finder, seed))
        self._before = open_audit(run_audit(start, ModelOptions(), self._exam, None), "before")
        asked = Plan(start, [images], settings, finder=finder)
        if unlabelled is not None:
            asked = replace(asked, unlabelled=open_unlabelled(unlabelled), teacher=finder.classifier)
        self.plan, self.prescription = cure_plan(asked, self._before, (), groups)

    def cure(self, out: Path | None = None) -> Classifier:
        return run_plan(self.plan, out, DEVICE).model

    def control(self, out: Path | None = None) -> Classifier:
        trainer = prepare(self.plan, DEVICE, Ranks()).loop.trainer
        run = {"settings": asdict(trainer.settings), "views": trainer.objective.recipe.views.count}
        return run_plan(control_plan(self.plan, self.prescription, run), out, DEVICE).model

    def recommended(self, cured: Classifier) -> str | None:
        """Without a shift, the control has no part in the verdict."""
        treated = tuple(finding.cue for finding in self.prescription.findings)
        exam = replace(self._exam, probes={"reliance": Reliance(whole=treated)} if treated else {})
        after = open_audit(run_audit(cured, ModelOptions(), exam, None), "after")
        return judge([self._before, self._before, after], [MAIN], cured.outputs, treated).recommended


def as_classifier(model: Model, **options: object) -> Classifier:
    return load_model(model, ModelOptions(**options), DEVICE, lambda: (3, SIDE, SIDE), to_train=True)  # type: ignore[arg-type]


def print_rows(results: dict[Job, Json], header: Sequence[str], columns: dict[str, Callable[[Json], float]]) -> None:
    rows = [
        [*job, len(runs), *(percent(map(read, runs)) for read in columns.values())]
        for job, runs in over_seeds(results).items()
    ]
    print_table([*header, "Seeds", *columns], rows)
