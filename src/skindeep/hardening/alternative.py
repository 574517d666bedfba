"""The alternative to a cure: a head on the frozen teacher."""

from dataclasses import replace

from skindeep.core.messages import each_warning_once
from skindeep.core.options import ModelOptions
from skindeep.hardening.audit import audit
from skindeep.hardening.prepare import Case
from skindeep.learn.duration import seconds_per_image
from skindeep.learn.settings import count_weights
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import TURNED_OFF, Teacher
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import Alternative
from skindeep.results.verdict import gain_over
from skindeep.workflows.train import Plan, run_plan

_MOST_IMAGES = 10_000  # more would add little to a head, and would outlast the cure


def try_alternative(
    case: Case, cure: Plan, rival: NamedAudit, best: Classifier, shifts: list[str]
) -> Alternative | None:
    """Against the `best` model. Its audit has no probes, which on so large a model would outlast the cure."""
    if not isinstance(teacher := case.teacher, Teacher):
        return None
    exam, folder = case.exam, case.folder
    settings = {key: value for key, value in cure.settings.items() if key in ("seed", "precision")}
    settings["method"] = "head" + "+balanced" * str(cure.settings["method"]).endswith("+balanced")
    options = ModelOptions(classes=best.classes)
    data = [part.limited(_MOST_IMAGES, exam.seed, cure.columns.groups) for part in cure.data]
    plan = Plan(teacher.classifier, data, settings, options, columns=cure.columns)
    with each_warning_once(never=["gets a new head", "no training image"]):
        model = run_plan(replace(plan, slices=cure.slices), folder and folder / "alternative", exam.device).model
    audited = audit(case, "alternative", model, probes={}, teacher=TURNED_OFF)
    gain, both = gain_over(rival, audited, shifts), {"alternative": model, "recommended": best}
    return Alternative(
        teacher=teacher.name,
        better=gain.sign > 0,
        gain=gain.balanced,
        names=shifts,
        weights={name: count_weights(each) for name, each in both.items()},
        seconds_per_image={name: seconds_per_image(each) for name, each in both.items()},
        audit=audited.summary,
    )
