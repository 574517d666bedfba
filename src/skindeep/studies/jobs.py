"""One run of a study with its tests: the unit of work, here or on a cluster."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from skindeep.core.errors import InputError, RunError, brief
from skindeep.core.folders import Json, read_result, write_json
from skindeep.core.hardware import pick_device
from skindeep.core.options import ModelOptions
from skindeep.core.privacy import short_path, without_paths
from skindeep.display.wording import counted
from skindeep.learn.methods import parse_method
from skindeep.learn.settings import check_settings
from skindeep.measure.observations import CLEAN
from skindeep.models.classifier import Classifier
from skindeep.models.load import load_model
from skindeep.studies.embedding import embed
from skindeep.studies.evaluation import Curves, through
from skindeep.studies.inputs import PortableSet, opened
from skindeep.workflows.audit import audit
from skindeep.workflows.train import Plan, merge_config, run_plan

EMBEDDING = "t-SNE"  # stored like a probe's score
CurveTest = tuple[PortableSet, tuple[str, ...]]  # tested under these probes after each epoch


def short_hash(*content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


@dataclass
class Job:
    key: str  # a hash of all that decides the run
    title: str
    out: Path
    model: str
    config: Json
    train: tuple[PortableSet, ...]
    after: "Job | None" = None  # the run that makes `model`
    curve_test: CurveTest | None = None
    val: PortableSet | None = None
    whole_sets: bool = False  # test as papers do, even on images that the model was trained on
    tests: dict[PortableSet, dict[str, None]] = field(default_factory=dict)  # the probes of each, in order

    @property
    def folder(self) -> Path:
        return self.out / "runs" / self.key

    def score_file(self, part: PortableSet, probe: str) -> Path:
        name = short_hash(part.stamp, probe) + ("" if self.whole_sets else "-held-out")
        return self.out / "scores" / self.key / f"{name}.json"

    def score(self, part: PortableSet, probe: str) -> Json | None:
        path = self.score_file(part, probe)
        return json.loads(path.read_bytes()) if path.is_file() else None

    def record(self) -> Json | None:
        """`run.json`, once the run is finished."""
        record = read_result(self.folder, "run") if (self.folder / "run.json").is_file() else None
        return record if record and record["finished"] else None

    def untested(self) -> dict[PortableSet, list[str]]:
        left = {
            part: [p for p in probes if not self.score_file(part, p).is_file()] for part, probes in self.tests.items()
        }
        return {part: probes for part, probes in left.items() if probes}

    @property
    def is_done(self) -> bool:
        return not self.untested() and self.record() is not None

    @cached_property
    def steps_per_epoch(self) -> float:
        settings = check_settings(merge_config(self.config, {})[0])
        return sum(part.images for part in self.train) * max(1, len(settings.filters)) / settings.batch_size


# Does independent jobs in any order, and yields each with what went wrong, if anything did.
Runner = Callable[[list[Job]], Iterator[tuple[Job, str | None]]]


def execute(job: Job, device: str | None) -> str | None:
    """Do what is left of `job`. Returns what went wrong, if anything did."""
    try:
        model = _model(job, pick_device(device))
    except Exception as error:
        return _reason(error)
    faults = []
    for part, probes in job.untested().items():
        try:
            _test(job, model, part, probes)
        except Exception as error:
            faults.append(_reason(error))
    return " ".join(dict.fromkeys(faults)) or None


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, InputError | RunError) else brief(error)


def _model(job: Job, device: torch.device) -> Classifier:
    if job.record():
        return load_model(job.folder, ModelOptions(), device, opened(job.train[0]).first_shape)
    if job.after and not job.after.record():
        raise RunError(f"It starts from the run {job.after.title!r}, which failed.")
    settings, options = merge_config(job.config, {})
    recipe, curves = parse_method(check_settings(settings).method), None
    if job.curve_test:
        curves = Curves(opened(job.curve_test[0]), job.curve_test[1], job.whole_sets)
        settings.setdefault("val_every", math.ceil(job.steps_per_epoch))
    if job.model == "digits" and not options.weights and "average" not in recipe.defaults:
        settings.setdefault("average", 0.0)  # its papers test the weights as they are, where `train` would average
    train, val = [opened(part) for part in job.train], opened(job.val) if job.val else None
    plan = Plan(job.model, train, settings, options, val, val_change=through, watch=curves)
    return run_plan(plan, job.folder, device).model


def _test(job: Job, model: Classifier, part: PortableSet, probes: list[str]) -> None:
    if scored := [probe for probe in probes if probe != EMBEDDING]:
        altered = [probe for probe in scored if probe != CLEAN]
        tested = model.replacing(training_hashes=None) if job.whole_sets else model
        result = audit(tested, opened(part), probes=altered, device=model.mean.device).to_dict()
        if left_out := result["data"]["left_out"]:
            result["warnings"].append(f"Left out {counted(left_out, 'image')} that the model was trained on.")
        if result["seen_in_training"]:
            result["warnings"].append("The model was trained on all of these images, so they are no test of it.")
        for probe in scored:
            figures = result["clean"] if probe == CLEAN else result["probes"][probe]
            score = {
                "data": short_path(part.data),
                "probe": probe,
                "images": result["data"]["images"],
                "accuracy": figures["accuracy"],
                "trained_on": figures.get("trained_on"),
                "warnings": without_paths(result["warnings"]),
            }
            write_json(job.score_file(part, probe), score)
    if EMBEDDING in probes:
        write_json(job.score_file(part, EMBEDDING), embed(model, opened(part)))
