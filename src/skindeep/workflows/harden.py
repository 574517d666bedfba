"""`harden`: audit a model, train out what it leans on, and test the cure against a control of stock tools."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace

from skindeep.core import errors
from skindeep.core.errors import unknown
from skindeep.core.folders import Json, PathLike, as_json, claim, read_result, write_json
from skindeep.core.hardware import pick_device, pick_precision
from skindeep.core.messages import each_warning_once, warn
from skindeep.core.options import Columns, ModelOptions, TrainingOptions, as_keywords
from skindeep.core.rules import check_rules, parse_rules
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import overlap_warning, shared_subjects_warning
from skindeep.learn.duration import estimate_seconds, roughly
from skindeep.learn.findings import CUES
from skindeep.learn.guides import check_guides, count_shared, unlabelled_warning
from skindeep.learn.prescription import Prescription
from skindeep.learn.ranks import Ranks
from skindeep.learn.settings import check_settings
from skindeep.measure.comparison import NamedAudit
from skindeep.measure.observations import MAIN
from skindeep.measure.planning import planned
from skindeep.measure.probes import hardening_probes
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model, require_head
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.workflows.audit import AuditPlan, open_shifts, run_audit
from skindeep.workflows.compare import open_audit
from skindeep.workflows.harden_plans import control_plan, cure_plan, cure_settings, released_cure_plan
from skindeep.workflows.harden_record import harden_content, harden_outline
from skindeep.workflows.train import Plan, TrainResult, fit, predates_careful, read_options, run_plan, with_guides

_HELD_OUT_SHARE = 0.1
# An audit shows the model each image about so often, and those of its sample so much more often.
_PASSES, _SAMPLE_PASSES, _SAMPLE = 5, 20, 1000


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
        exam = AuditPlan(sets, hardening_probes(), target, seed, columns)
        start = load_model(model, options, target, training.first_shape, seed, to_train=True)
        require_head(start)
        start, _ = planned(start.replacing(trained=True), {MAIN: training}, Columns())
        start, scope = planned(start, sets, columns)
        check_rules(rules, harden_outline(scope, exam))
        plan = with_guides(Plan(start, [training], settings, keep_head=True), tuning)
        check_guides(plan.unlabelled, plan.teacher, start, training, check_settings(settings))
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

        if not (folder and (folder / "harden.json").exists()):
            _announce_duration(start, settings, exam, training, plan.teacher is not None)
        before = examine("before", start)
        earlier = read_result(folder, "run") if folder and (folder / "run.json").exists() else None
        if earlier and predates_careful(earlier):
            plan, cure = released_cure_plan(plan, before.summary, kept, earlier)
        else:
            plan, cure = cure_plan(plan, before.summary, kept, columns.groups)
        # Both keep their last weights, so the held-out images choose nothing but the cure.
        cured = fit(plan, output, folder, target, Ranks())
        control = run_plan(control_plan(plan, cure, cured.to_dict()), folder and folder / "control", target)
        audits = [before, examine("control", control.model), examine("after", cured.model)]

        for name, seen in before.sets.items():
            warnings += overlap_warning(cured._digests, seen.digests, name or held_out.name)
            warnings += unlabelled_warning(cured._unlabelled, seen.digests, name or held_out.name)
        run = cured.to_dict()
        adapted_to = [
            name for name, seen in before.sets.items() if name and count_shared(cured._unlabelled, seen.digests)
        ]
        content = harden_content(audits, _describe(cure, kept, run, adapted_to), [*run["warnings"], *warnings])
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


def _announce_duration(start: Classifier, settings: Json, exam: AuditPlan, training: ImageSet, guided: bool) -> None:
    asked = check_settings(cure_settings(start, settings, gentle=True))
    views = asked.length * asked.batch_size or round((asked.epochs or 0) * len(training))
    views *= 1 if asked.careful else 2  # a gentle cure has two views
    held_out = len(exam.sets[MAIN])
    audited = sum(map(len, exam.sets.values())) + _PASSES * held_out + _SAMPLE_PASSES * min(held_out, _SAMPLE)
    precision = pick_precision(asked.precision, exam.device, training=True)
    duration = roughly(estimate_seconds(start, precision, 2 * views, 3 * audited))
    more = ", and the teacher's pass over the images" if guided else ""
    print(f"Three audits and two fine-tunings will take {duration} on this {exam.device.type}{more}.", file=sys.stderr)


def _cues(keep: Iterable[str]) -> list[str]:
    cues = sorted({cue.strip() for item in ([keep] if isinstance(keep, str) else keep) for cue in item.split(",")})
    for cue in cues:
        if cue not in CUES:
            raise unknown("cue for --keep:", cue, CUES)
    errors.require(len(cues) < len(CUES), "With every cue kept, nothing is left to cure.")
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


def _describe(cure: Prescription, kept: list[str], run: Json, adapted_to: list[str]) -> Json:
    about: Json = {"method": cure.method, "control": cure.control, "reasons": cure.reasons, "kept": kept}
    about |= {
        "unlabelled": run.get("unlabelled") and run["unlabelled"]["images"],
        "teacher": run.get("teacher") and run["teacher"]["name"],
        "shifts_not_held_out": adapted_to,
    }
    return about | {"steps": run["settings"]["steps"], "views": run["views"]}
