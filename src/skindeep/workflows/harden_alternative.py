"""The alternative to a cure: a head on the frozen teacher."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from skindeep.core.folders import Json
from skindeep.core.messages import each_warning_once
from skindeep.core.options import ModelOptions
from skindeep.learn.duration import seconds_per_image
from skindeep.learn.settings import count_weights
from skindeep.measure.comparison import NamedAudit
from skindeep.measure.verdict import gain_over
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import TURNED_OFF, Teacher
from skindeep.workflows.audit import run_audit
from skindeep.workflows.audit_plan import AuditPlan
from skindeep.workflows.compare import open_audit
from skindeep.workflows.train import Plan, run_plan

_MOST_IMAGES = 10_000  # more would add little to a head, and would outlast the cure


class Rival(NamedTuple):
    """The recommended model, and the held-out shifts."""

    audit: NamedAudit
    model: Classifier
    shifts: Sequence[str]


def try_alternative(teacher: Teacher, cure: Plan, exam: AuditPlan, rival: Rival, folder: Path | None) -> Json:
    """`alternative` of harden.json. Its audit has no probes, which on so large a model would outlast the cure."""
    settings = {key: value for key, value in cure.settings.items() if key in ("seed", "precision")}
    settings["method"] = "head" + "+balanced" * str(cure.settings["method"]).endswith("+balanced")
    options = ModelOptions(classes=rival.model.classes)
    data = [part.limited(_MOST_IMAGES, exam.seed, cure.columns.groups) for part in cure.data]
    plan = Plan(teacher.classifier, data, settings, options, columns=cure.columns)
    with each_warning_once(never=["gets a new head", "no training image"]):
        model = run_plan(replace(plan, slices=cure.slices), folder and folder / "alternative", exam.device).model
    exam, place = replace(exam, probes={}, teacher=TURNED_OFF), folder and folder / "audits" / "alternative"
    audit = open_audit(run_audit(model, ModelOptions(), exam, place), "alternative")
    gain, both = gain_over(rival.audit, audit, rival.shifts), {"alternative": model, "recommended": rival.model}
    return {
        "teacher": teacher.name,
        "better": gain.sign > 0,
        "gain": gain.balanced.to_json(),
        "names": list(rival.shifts),
        "weights": {name: count_weights(each) for name, each in both.items()},
        "seconds_per_image": {name: seconds_per_image(each) for name, each in both.items()},
        "audit": audit.summary,
    }
