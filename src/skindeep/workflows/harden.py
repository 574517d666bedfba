"""`harden`: audit a model, train out what it leans on, and test the cure against a plain control."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from skindeep.core import errors
from skindeep.core.errors import unknown
from skindeep.core.folders import Json, PathLike, as_json, claim, write_json
from skindeep.core.hardware import pick_device
from skindeep.core.messages import each_warning_once, warn
from skindeep.core.options import Columns, ModelOptions, TrainingOptions, as_keywords
from skindeep.core.rules import check_rules, parse_rules
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import overlap_warning, shared_subjects_warning
from skindeep.learn.prescription import CUES, STEPS, Prescription, fine_tuning, prescribe
from skindeep.learn.ranks import Ranks
from skindeep.measure.comparison import NamedAudit
from skindeep.measure.observations import MAIN
from skindeep.measure.planning import planned
from skindeep.measure.probes import HARDENING_PROBES, parse_probes
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model, require_head
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.workflows.audit import AuditPlan, open_shifts, run_audit
from skindeep.workflows.compare import open_audit
from skindeep.workflows.harden_record import harden_content, harden_outline
from skindeep.workflows.train import Plan, TrainResult, fit, read_options, run_plan

_HELD_OUT_SHARE = 0.1


@as_keywords(without={"method", "epochs", "from_scratch"})
def harden(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    shifts: Mapping[str, Data] | None = None,
    keep: Iterable[str] = (),
    limit: int | None = None,
    require: Iterable[str] = (),
    columns: Columns,
    tuning: TrainingOptions,
    options: ModelOptions,
) -> TrainResult:
    """Harden a copy of `model`; the result holds it as `.model`. Keywords mirror the command's flags."""
    errors.require(int(os.environ.get("WORLD_SIZE", 1)) == 1, "harden runs in one process. Start it without torchrun.")
    settings, options = read_options(tuning, options)
    errors.require("method" not in settings, "harden chooses the method itself. To choose it, use train.")
    errors.require(not options.from_scratch, "harden fine-tunes a trained model, so from_scratch does not apply.")
    rules = parse_rules(require)
    kept, target, seed = _cues(keep), pick_device(tuning.device), settings.get("seed", 0)

    with claim(out, "harden") as output, each_warning_once():
        folder = output.path if output else None
        training, held_out, warnings = _split(open_data(data), None if val is None else open_data(val), columns, seed)
        _require_two_classes(training)
        sets = {MAIN: held_out} | open_shifts(shifts)
        sets = {name: images.limited(limit, seed) for name, images in sets.items()}
        exam = AuditPlan(sets, parse_probes(HARDENING_PROBES), target, seed, columns)
        start = load_model(model, options, target, training.first_shape, seed, to_train=True)
        require_head(start)
        start, _ = planned(start.replacing(trained=True), {MAIN: training}, Columns())
        start, scope = planned(start, sets, columns)
        check_rules(rules, harden_outline(scope, exam))
        if output:
            named = [("", training), ("", held_out), *((name, images) for name, images in sets.items() if name)]
            sources = [(name, images.name, len(images)) for name, images in named]
            asked = {
                "options": settings,
                "keep": kept,
                "limit": limit,
                "group": columns.groups,
                "subject": columns.subject,
            }
            output.expect(start=start.fingerprint(), sources=sources, **asked)

        def examine(name: str, classifier: Classifier) -> NamedAudit:
            return open_audit(run_audit(classifier, ModelOptions(), exam, folder and folder / "audits" / name), name)

        before = examine("before", start)
        cure = prescribe(before.summary, kept)
        # Both keep their last weights, so the held-out images choose nothing but the cure.
        length = {} if {"steps", "epochs"} & set(settings) else {"steps": STEPS}
        defaults = fine_tuning(start, min(start.preprocess.size), cure.gentle) | length
        treated = Plan(start, [training], defaults | settings | {"method": cure.method}, keep_head=True)
        cured = fit(treated, output, folder, target, Ranks())
        control = run_plan(_control(treated, cured.to_dict()), folder and folder / "control", target)
        audits = [before, examine("control", control.model), examine("after", cured.model)]

        for name, seen in before.sets.items():
            warnings += overlap_warning(cured._digests, seen.digests, name or held_out.name)
        run = cured.to_dict()
        content = harden_content(audits, _describe(cure, kept, run), [*run["warnings"], *warnings])
        content = as_json(content | {"rules": [rule.check(content) for rule in rules]})
        if output:
            write_json(output.path / "harden.json", content)
            write_harden_report(output.path)
        return replace(cured, _content=content, _text=harden_text)


def _require_two_classes(images: ImageSet) -> None:
    labels = iter(images.labels or (item.label for item in images))
    first = next(labels)
    errors.require(
        any(label != first for label in labels), f"harden needs two classes, and {images.name} has only {first!r}."
    )


def _control(treated: Plan, run: Json) -> Plan:
    """Plain training with the cure's settings, and as many images in each step as the cure had views."""
    settings = {key: value for key, value in run["settings"].items() if value is not None and key != "epochs"}
    return replace(treated, settings=settings | {"method": "erm", "batch_size": settings["batch_size"] * run["views"]})


def _cues(keep: Iterable[str]) -> list[str]:
    cues = sorted({cue.strip() for item in ([keep] if isinstance(keep, str) else keep) for cue in item.split(",")})
    for cue in cues:
        if cue not in CUES:
            raise unknown("cue for --keep:", cue, CUES)
    errors.require(
        len(cues) < len(CUES), "With both color and texture kept, nothing is left to cure. Keep at most one."
    )
    return cues


def _split(data: ImageSet, val: ImageSet | None, columns: Columns, seed: int) -> tuple[ImageSet, ImageSet, list[str]]:
    subject = columns.subject
    if val is not None:
        return (
            data,
            val,
            shared_subjects_warning(data.subjects(subject), val.subjects(subject), val.name) if subject else [],
        )
    errors.require(len(data) >= 2 / _HELD_OUT_SHARE, f"{data.name} has too few images to hold some out. Give --val.")
    held_out, training = data.split(round(_HELD_OUT_SHARE * len(data)), seed, subject)
    warning = (
        "Without --val, the audits use a tenth of DATA that the fine-tuning does not see. "
        "If the model was first trained on those images, clean accuracy is too high, and its cost is overstated."
    )
    return training, held_out, [warn(warning)]


def _describe(cure: Prescription, kept: list[str], run: Json) -> Json:
    about = {"method": cure.method, "reasons": cure.reasons, "kept": kept}
    return about | {"steps": run["settings"]["steps"], "views": run["views"]}
