"""`harden`: audit a model, train out what it leans on, and test the cure against a control of stock tools."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from skindeep.core import errors
from skindeep.core.folders import FORMATS, Json, PathLike, as_json, claim, read_result, write_json
from skindeep.core.hardware import pick_device, pick_precision
from skindeep.core.messages import each_warning_once
from skindeep.core.options import Classes, Columns, Config, ModelOptions, Numbers, Size, TrainingOptions, bundle
from skindeep.core.privacy import without_paths
from skindeep.core.results import Result
from skindeep.core.rules import check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.data.imageset import Data, ImageSet, open_data, open_unlabelled
from skindeep.data.matching import classes_of
from skindeep.data.subjects import keep_private
from skindeep.learn.duration import estimate_seconds, roughly
from skindeep.learn.guides import check_guides
from skindeep.learn.prescription import Prescription
from skindeep.learn.ranks import Ranks
from skindeep.learn.record import read_run
from skindeep.learn.settings import check_settings
from skindeep.measure.comparison import NamedAudit
from skindeep.measure.observations import MAIN
from skindeep.measure.planning import planned
from skindeep.measure.probes import hardening_probes
from skindeep.measure.verdict import MODELS, judge
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model, require_head
from skindeep.models.teacher import Teacher, named_teacher, open_teacher
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.workflows.audit import open_shifts, run_audit
from skindeep.workflows.audit_plan import AuditPlan
from skindeep.workflows.compare import open_audit
from skindeep.workflows.harden_alternative import Rival, try_alternative
from skindeep.workflows.harden_plans import control_plan, cure_plan, cure_settings, resumed
from skindeep.workflows.harden_record import harden_content, harden_outline, objection, outcome_of
from skindeep.workflows.harden_sets import Split, find_evidence, scan_training, split_data
from skindeep.workflows.train import Plan, fit, read_options, run_plan

# An audit shows the model each image about so often, and those of its sample so much more often.
_PASSES, _SAMPLE_PASSES, _SAMPLE = 5, 12, 1000


@dataclass(frozen=True, eq=False)
class HardenResult(Result):
    # Each is an nn.Module from floats in [0, 1] to logits.
    model: Classifier = field(repr=False)
    control: Classifier = field(repr=False)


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
    groups: Sequence[str] = (),
    subject: str | None = None,
    steps: int | None = None,
    lr: float | None = None,
    config: Config | None = None,
    unlabelled: Data | None = None,
    teacher: Model | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    weights: PathLike | None = None,
    classes: Classes | None = None,
    size: Size | None = None,
    resize: int | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    bgr: bool | None = None,
    output: str | None = None,
) -> HardenResult:
    """Train the shortcuts out of a copy of a model, and say which model to ship.

    The result holds the hardened model as `.model` and the control as `.control`. The same call resumes a stopped run.

    Args:
        model: A trained model: a MODEL string, such as a run folder, or an `nn.Module`.
        data: The images to fine-tune on: a DATA string, a DataFrame, a Dataset or a DataLoader.
        out: The folder for the results. Without one, nothing is written.
        val: The images to audit on. By default a tenth of `data` is held out.
        shifts: Labelled images from other cameras or sites, by name. The verdict rests on them.
        keep: Cues to leave alone, since they are real evidence.
        limit: Audit a seeded sample of so many images of each set.
        require: Rules, such as "recommended>=1". The result's `.passed` says whether all held.
        groups: Columns, such as the site. The cure draws them evenly, and the verdict minds the worst group.
        subject: The column of the patient or the like. No subject is both trained on and audited.
        steps: The length of each fine-tuning.
        lr: The learning rate. The default depends on the model and the cure.
        config: A TOML file or a dict with further training settings. Keywords win over it.
        unlabelled: Images from where the model will work, for the cure to learn from.
        teacher: The frozen MODEL that finds objects, marks and slices, and bears the alternative; or "none". By default
            a small DINOv2. One that you name also guides the cure.
        seed: Decides all randomness. The default is 0.
        device: Such as "cpu" or "cuda:1". The default is the fastest at hand.
        batch_size: The images in a training step.
        precision: "auto", "fp32", "bf16" or "fp16", for training.
        weights: A state dict or safetensors file to load into the model.
        classes: The class names in output order, or a file of them.
        size: The model's input size, as N or (H, W).
        resize: Resize the shorter side to this, then crop the center.
        mean: Subtracted from pixels in [0, 1], red first.
        std: Divides them next.
        bgr: Whether the model takes blue first.
        output: Which of the model's outputs holds the scores.
    """
    tuning, columns = bundle(TrainingOptions, locals()), bundle(Columns, locals())
    errors.require(int(os.environ.get("WORLD_SIZE", 1)) == 1, "harden runs in one process. Start it without torchrun.")
    settings, options = read_options(tuning, bundle(ModelOptions, locals()))
    errors.require("method" not in settings, "harden chooses the method itself. To choose it, use train.")
    errors.require(not options.from_scratch, "harden fine-tunes a trained model, so from_scratch does not apply.")
    rules, kept, limit = parse_rules(require), _cues(keep), convert(limit, int | None, "--limit")
    target, seed = pick_device(device), check_settings(settings).seed

    with claim(out, "harden") as claimed, each_warning_once():
        folder, images = claimed.path if claimed else None, open_data(data, options=options)
        labels = set(images.labels or (item.label for item in images))
        errors.require(len(labels) > 1, f"harden needs two classes, and {images.name} has only {min(labels)!r}.")
        shifted = open_shifts(shifts, options=options)
        checking = None if val is None else open_data(val, options=options)
        pool = None if unlabelled is None else open_unlabelled(unlabelled, options=options)
        keep_private(subject, [images, checking, pool, *shifted.values()])
        names = partial(classes_of, labels, images.source.order)
        start = load_model(model, options, target, images.first_shape, seed, to_train=True, data_classes=names)
        require_head(start)
        start, _ = planned(start.replacing(trained=True), {MAIN: images}, Columns())
        split = split_data(images, checking, columns, seed, folder)
        sets = {MAIN: split.held_out} | shifted
        start, scope = planned(start, sets, columns)
        checked, guide = check_settings(settings), None if teacher is None else named_teacher(teacher)
        may_quicken = checked.precision != "fp32"
        finder = open_teacher(teacher, start.preprocess.size, target, may_quicken, checked.teacher_size)
        if isinstance(finder, Teacher) and (guide is not None or (pool is not None and not _began_unguided(folder))):
            guide = finder.classifier
        check_guides(pool, guide, start, split.training, checked)
        asked = Plan(start, [split.training], settings, unlabelled=pool, teacher=guide, finder=finder)
        exam = AuditPlan(sets, hardening_probes(), target, seed, columns, limit=limit, teacher=finder)
        exam = replace(exam, may_sample=True, may_quicken=may_quicken)
        check_rules(rules, harden_outline(replace(scope, finds_objects=True), exam))
        samples = {name: selection.sampled for name, selection in exam.selections.items()}
        evidence = find_evidence(split, samples, pool, subject, start.training_hashes)
        exam = replace(exam, trained_on=evidence.hashes)
        if claimed:
            sources = [(MAIN, part.name, len(part)) for part in (split.training, split.held_out)]
            sources += [(name, part.name, len(part)) for name, part in samples.items() if name != MAIN]
            request = {"options": settings, "keep": kept, "limit": limit, "group": columns.groups, "subject": subject}
            claimed.expect(start=start.fingerprint(), sources=sources, **request)

        def examine(name: str, classifier: Classifier) -> NamedAudit:
            return open_audit(run_audit(classifier, ModelOptions(), exam, folder and folder / "audits" / name), name)

        if not (folder and (folder / "harden.json").exists()):
            _announce_duration(start, settings, exam, split.training, isinstance(finder, Teacher))
            if folder:
                _discard_outdated_audits(folder, split)
        exam = replace(exam, scan=scan_training(split.training, columns, finder, seed))
        before = examine("before", start)
        if folder:
            split.record(folder)
        plan, cure = cure_plan(asked, before, kept, columns.groups)
        treated = [finding.cue for finding in cure.findings]
        exam = replace(exam, probes=hardening_probes(treated))
        # Both keep their last weights, so the held-out images choose nothing but the cure.
        cured = fit(resumed(plan, folder), claimed, folder, target, Ranks())
        run, beside = cured.to_dict(), folder and folder / "control"
        control = run_plan(resumed(control_plan(plan, cure, run), beside), beside, target)
        audits = [before, examine("control", control.model), examine("after", cured.model)]

        seen = [name for name, scores in before.record.shifts.items() if scores.seen_in_training]
        held_out = [*[MAIN] * evidence.is_held_out, *(name for name in shifted if name not in seen)]
        verdict = judge(audits, held_out, len(labels), treated)
        about = _describe(cure, run, control.to_dict()) | {"kept": kept, "shifts_not_held_out": seen}
        content = harden_content(audits, verdict, about, [*run["warnings"], *evidence.warnings])
        content["alternative"] = None
        if isinstance(finder, Teacher):
            best = [*MODELS].index(verdict.recommended or "before")
            rival = Rival(audits[best], (start, control.model, cured.model)[best], verdict.names)
            content["alternative"] = try_alternative(finder, plan, exam, rival, folder)
        outcomes = [outcome_of(rule, content, evidence.is_held_out) for rule in rules]
        content = without_paths(as_json(content | {"rules": outcomes}))
        if folder:
            write_json(folder / "harden.json", content)
            write_harden_report(folder)
        return HardenResult(
            content,
            folder,
            cured.model.replacing(not_recommended=objection(content, "after", folder)),
            control.model.replacing(not_recommended=objection(content, "control", folder)),
            _text=harden_text,
            _report=partial(write_harden_report, content=content),
        )


def _began_unguided(folder: Path | None) -> bool:
    return (run := read_run(folder)) is not None and not run.get("teacher")


def _discard_outdated_audits(folder: Path, split: Split) -> None:
    """Of an unfinished hardening. An earlier release may have audited other images, and the three must agree."""
    for path in folder.glob("audits/*/audit.json"):
        if read_result(path.parent, "audit")["format"] < FORMATS["audit"]:
            split.record(folder)
            shutil.rmtree(path.parent)


def _announce_duration(start: Classifier, settings: Json, exam: AuditPlan, training: ImageSet, guided: bool) -> None:
    asked = check_settings(cure_settings(start, settings, gentle=True))
    views = asked.length * asked.batch_size or round((asked.epochs or 0) * len(training))
    views *= 1 if asked.careful else 2  # a gentle cure has two views
    held_out, *shifted = (min(len(images), exam.limit or len(images)) for images in exam.sets.values())
    audited = sum(shifted) + (1 + _PASSES) * held_out + _SAMPLE_PASSES * min(held_out, _SAMPLE)
    precision = pick_precision(asked.precision, exam.device, training=True)
    duration = roughly(estimate_seconds(start, precision, 2 * views, 3 * audited))
    more = ", and the teacher's pass over the images" if guided else ""
    print(f"Three audits and two fine-tunings will take {duration} on this {exam.device.type}{more}.", file=sys.stderr)


def _cues(keep: Iterable[str]) -> list[str]:
    curable = [name for name, cue in CUES.items() if cue.is_curable]
    cues = sorted({cue.strip() for item in ([keep] if isinstance(keep, str) else keep) for cue in item.split(",")})
    for cue in cues:
        if cue not in curable:
            raise errors.unknown("cue for --keep:", cue, curable)
    left = [name for name in curable if name not in cues and CUES[name].part_of not in cues]
    errors.require(left, "With every cue kept, nothing is left to cure.")
    return cues


def _describe(cure: Prescription, run: Json, control: Json) -> Json:
    method = run["settings"]["method"]
    return {
        "method": method,
        "control": control["settings"]["method"],
        "reasons": cure.reasons if method == cure.method else ["The folder was begun with it, and so keeps it."],
        "unlabelled": run.get("unlabelled") and run["unlabelled"]["images"],
        "teacher": run.get("teacher") and run["teacher"]["name"],
        "steps": run["settings"]["steps"],
        "views": run["views"],
    }
