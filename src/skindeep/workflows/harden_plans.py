"""The two fine-tunings of `harden`: the cure that an audit calls for, and its control."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from skindeep.core.folders import Json
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.cure import Cure
from skindeep.learn.orientation import has_no_upright
from skindeep.learn.prescription import Prescription, Situation, as_first_released, fine_tuning, is_uneven, prescribe
from skindeep.learn.settings import is_pretrained
from skindeep.models.classifier import Classifier
from skindeep.scanning.survey import scan_cues
from skindeep.workflows.train import Plan

_TURNED = "Turning an image seldom changes the model's answer, so the cure and the control both turn and mirror images."


def cure_settings(start: Classifier, given: Json, gentle: bool) -> Json:
    defaults = fine_tuning(start, gentle, _is_careful(start, given))
    return {key: value for key, value in defaults.items() if key != "steps" or "epochs" not in given} | given


def _is_careful(start: Classifier, given: Json) -> bool:
    return bool(given.get("careful", is_pretrained(start)))


def cure_plan(asked: Plan, audit: Json, keep: Collection[str], groups: Sequence[str] = ()) -> tuple[Plan, Prescription]:
    """`asked` holds the model, its data and the user's settings."""
    start, (images,), given = asked.model, asked.data, dict(asked.settings)
    assert isinstance(start, Classifier)
    known = tuple(name for name in groups if images.has_column(name))
    warnings = [
        warn(f"{images.name} has no column {name!r}, so the cure cannot draw its groups evenly.")
        for name in groups
        if name not in known
    ]
    careful = _is_careful(start, given)
    # One gray photo among colored ones is no gray data.
    gray = (audit["reliance"]["color"].get("changed") or 0) < 0.5 and audit["data"].get("gray", False)
    uneven = careful and is_uneven(images.labels or (item.label for item in images))
    scan = scan_cues(images, Columns(), audit["seed"]).to_json()
    cure = prescribe(
        audit, scan, keep, Situation(careful, gray or start.preprocess.channels == 1, images.has_masks, known, uneven)
    )
    # Going back toward the start would undo the new head.
    own: Json = {"fit_head": True, "keep_start": 0.0} if known else {}
    if careful and cure.gentle and "turn" not in given and has_no_upright(start, images, audit["seed"]):
        own["turn"] = True
        cure = cure._replace(reasons=[*cure.reasons, _TURNED])
    settings = cure_settings(start, own | given, cure.gentle)
    return replace(asked, settings=settings | {"method": cure.method}, columns=Columns(known), warnings=warnings), cure


def released_cure_plan(asked: Plan, audit: Json, keep: Collection[str], run: Json) -> tuple[Plan, Prescription]:
    """The one that the first release began in a folder, so that the same call still resumes it."""
    start, (method,) = asked.model, parse_method(run["settings"]["method"]).methods
    assert isinstance(start, Classifier) and isinstance(method, Cure)
    cure = as_first_released(audit, keep, method)
    settings = cure_settings(start, {"careful": False, **asked.settings}, cure.gentle)
    return replace(asked, settings=settings | {"method": cure.method}), cure


def control_plan(treated: Plan, cure: Prescription, run: Json) -> Plan:
    """The settings of the cure's run, with as many images in each step as that had views."""
    own = {"epochs"} if cure.control == "erm" else {"epochs", "cuda_graph"}
    settings = {key: value for key, value in run["settings"].items() if value is not None and key not in own}
    settings |= {key: bool(run["settings"].get(key)) for key in ("careful", "fit_head")}
    settings |= {"method": cure.control, "batch_size": settings["batch_size"] * run["views"]}
    return Plan(treated.model, treated.data, settings, keep_head=True)
