"""The two fine-tunings of `harden`: the cure that an audit calls for, and its control."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from skindeep.core.folders import Json
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.cues import CUES
from skindeep.learn.orientation import has_no_upright
from skindeep.learn.prescription import Prescription, Situation, fine_tuning, is_uneven, prescribe
from skindeep.learn.record import recorded_settings
from skindeep.learn.settings import is_pretrained
from skindeep.measure.probes.reliance import Reliance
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
    findings, careful, seed = Reliance().findings("reliance", audit), _is_careful(start, given), audit["seed"]
    # One gray photo among colored ones is no gray data.
    gray = start.preprocess.channels == 1 or (
        audit["data"]["gray"] and any(one.changes_too_little and CUES[one.cue].carries_object for one in findings)
    )
    uneven = careful and is_uneven(images.labels or (item.label for item in images))
    scanned = scan_cues(images, Columns(), seed).cues
    in_data = [name for name, found in scanned.items() if found.status.flagged or found.flagged_classes]
    cure = prescribe(findings, in_data, keep, Situation(careful, gray, images.has_masks, known, uneven))
    # Going back toward the start would undo the new head.
    own: Json = {"fit_head": True, "keep_start": 0.0} if known else {}
    if careful and cure.gentle and "turn" not in given and has_no_upright(start, images, seed):
        own["turn"] = True
        cure = cure._replace(reasons=[*cure.reasons, _TURNED])
    settings = cure_settings(start, own | given, cure.gentle) | {"method": cure.method}
    return replace(asked, settings=settings, keep_head=True, columns=Columns(known), warnings=warnings), cure


def control_plan(treated: Plan, cure: Prescription, run: Json) -> Plan:
    """The settings of the cure's run, with as many images in each step as that had views."""
    own = ("epochs", "cuda_graph")
    settings = {key: value for key, value in run["settings"].items() if value is not None and key not in own}
    settings |= {key: bool(run["settings"].get(key)) for key in ("careful", "fit_head")}
    settings |= {"method": cure.control, "batch_size": settings["batch_size"] * run["views"]}
    return Plan(treated.model, treated.data, settings, keep_head=True, pseudonyms=treated.pseudonyms)


def resumed(plan: Plan, folder: Path | None) -> Plan:
    """A run that has begun goes on with the settings that its folder records, whichever release chose them."""
    return replace(plan, settings=recorded_settings(folder) or plan.settings)
