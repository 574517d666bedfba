"""`audit`: measure a model under probes and shifts."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import torch

from skindeep.core import errors
from skindeep.core.folders import Json, PathLike, claim, write_json
from skindeep.core.hardware import check_seed, pick_device, pick_precision, seeded, true_float32
from skindeep.core.messages import each_warning_once
from skindeep.core.options import Classes, Columns, ModelOptions, Numbers, Size, bundle
from skindeep.core.privacy import without_paths
from skindeep.core.results import Result
from skindeep.core.rules import check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.cues.base import Cue
from skindeep.cues.own import chosen_cues, request_of
from skindeep.data.imageset import Data, ImageSet, open_data, shared_levels
from skindeep.data.matching import classes_of
from skindeep.data.reader import fingerprint
from skindeep.data.subjects import keep_private
from skindeep.measure.describing import Describer, Phrases, read_phrases
from skindeep.measure.gallery import Gallery
from skindeep.measure.held_out import HeldOut, held_out
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.planning import planned
from skindeep.measure.predictions_file import PREDICTIONS, predictions_table, write_predictions
from skindeep.measure.probes import Probes, open_probes
from skindeep.measure.survey import Survey, adopt_names, examined, survey
from skindeep.models.classifier import Classifier, borrowed
from skindeep.models.load import Model, load_model, require_head, require_single_label
from skindeep.models.runtime import exact_precision
from skindeep.models.teacher import NoTeacher, Teacher, open_teacher
from skindeep.report.audit import audit_text, write_audit_report
from skindeep.results.audit import AuditRecord
from skindeep.workflows.audit_content import audit_outline, audit_record
from skindeep.workflows.audit_plan import AuditPlan


@dataclass(frozen=True, eq=False)
class AuditResult(Result):
    record: AuditRecord = field(repr=False)
    observations: dict[str, Observations] = field(repr=False)

    @property
    def predictions(self) -> pa.Table:
        """The rows of predictions.parquet: one for each image and condition."""
        return predictions_table(self.observations)


def audit(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    probes: Probes | None = None,
    shifts: Mapping[str, Data] | None = None,
    cues: Iterable[Cue] = (),
    keep: Iterable[str] = (),
    groups: Sequence[str] = (),
    subject: str | None = None,
    limit: int | None = None,
    require: Iterable[str] = (),
    threshold: float | None = None,
    finding: str | None = None,
    teacher: Model | None = None,
    describe: bool = False,
    phrases: Phrases | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    weights: PathLike | None = None,
    size: Size | None = None,
    resize: int | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    bgr: bool | None = None,
    output: str | None = None,
    classes: Classes | None = None,
) -> AuditResult:
    """Measure a model on its data, under probes and on shifts. A run's training images and subjects are left out.

    Args:
        model: An `nn.Module`, a run folder, or a MODEL string such as "timm:resnet18" or "model.onnx".
        data: Labelled images: a folder, a manifest, Parquet files, arrays, a DataFrame, a Dataset or a DataLoader.
        out: The folder for the results. Without it, nothing is written.
        probes: SPECs such as "radial:r=11", and your own functions by name. By default radial, random, sweep, reliance.
        shifts: Labelled images from other cameras, sites or seasons, by name.
        cues: Your own, from `skindeep.cue`, to test beside the built-in ones.
        keep: Cues that are real evidence. They are measured, but do not count in `shortcuts.flagged`.
        groups: Columns, such as the site, for which each value gets its own figures.
        subject: The column that names the patient, plant or part. Intervals then resample subjects.
        limit: Measure a seeded sample of so many images of each set.
        require: Rules such as "clean.balanced_accuracy.low>=0.9". `result.passed` says whether all held.
        threshold: With two classes, choose the second from this probability on.
        finding: The one output of a multi-label model to audit.
        teacher: The frozen MODEL that finds objects, marks and slices, or "none". By default a small DINOv2.
        describe: Put slices and flagged cues into words, with SigLIP.
        phrases: Your own words for `describe`, as a list or a file with one phrase on each line.
        seed: 0 by default.
        device: "cpu", "cuda", "cuda:1" or "mps". By default the best present.
        batch_size: Images at a time.
        precision: "auto", "fp32", "bf16" or "fp16".
        weights: A state dict or safetensors file. This and the rest are for a model that does not carry them.
        size: Resize the whole image to this: N, or (height, width).
        resize: Resize the shorter side to this, then crop the center.
        mean: Subtracted from pixels in 0 to 1; red first.
        std: Divides them next.
        bgr: Whether the model takes blue first.
        output: Which of the model's outputs holds the scores.
        classes: The class names in output order, or a file of them.

    Example:
        >>> import skindeep, torch
        >>> images = torch.rand(40, 1, 8, 8, generator=torch.Generator().manual_seed(0)) / 2
        >>> images[:20, :, :4] += 0.5
        >>> images[20:, :, 4:] += 0.5
        >>> data = list(zip(images, [0] * 20 + [1] * 20))
        >>> lighter_half = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d((2, 1)), torch.nn.Flatten())
        >>> skindeep.audit(lighter_half, data, probes=["noise"], require=["clean.accuracy>=0.9"]).passed
        True
    """
    options, columns = bundle(ModelOptions, locals()), bundle(Columns, locals())
    target, finding = pick_device(device), convert(finding, str | None, "--finding")
    chosen, rules = open_probes(probes), parse_rules(require)
    sets = {MAIN: open_data(data, finding, options=options)} | open_shifts(shifts, finding, options)
    plan = AuditPlan(
        sets,
        chosen,
        target,
        check_seed(convert(seed, int | None, "--seed") or 0),
        columns,
        rules,
        "auto" if precision in (None, "auto") else pick_precision(precision, target, training=False),
        convert(batch_size, int | None, "--batch-size"),
        convert(limit, int | None, "--limit"),
        convert(threshold, float | None, "--threshold"),
        finding,
        gives_advice=finding is None,  # a multi-label model cannot be trained here
        flags=_flags([model, data, *(shifts or {}).values()], options, columns, teacher),
        teacher=teacher,
        phrases=read_phrases(phrases) if phrases is not None else [] if describe else None,
        may_sample=probes is None,
        cues=chosen_cues(cues, keep),
    )
    errors.require(plan.scans or plan.cues.keys() == CUES.keys(), "Your own cues need the probe reliance.")
    return run_audit(model, options, plan, out)


def open_shifts(
    shifts: Mapping[str, Data] | None, finding: str | None = None, options: ModelOptions | None = None
) -> dict[str, ImageSet]:
    errors.require(isinstance(shifts, Mapping | None), "shifts must map a name to its data, as in {'night': DATA}.")
    errors.require(all(isinstance(name, str) and name for name in shifts or {}), "Each shift needs a name.")
    return {name: open_data(data, finding, options=options) for name, data in (shifts or {}).items()}


def _flags(arguments: Sequence[object], options: ModelOptions, columns: Columns, teacher: object) -> list[str] | None:
    given = [*vars(options).items(), *(("group", name) for name in columns.groups), ("subject", columns.subject)]
    given += [("teacher", teacher)]
    given = [(name, value) for name, value in given if value is not None and value is not False]
    if not all(isinstance(value, str | int | float | os.PathLike) for value in (*arguments, *dict(given).values())):
        return None
    return [word for name, value in given for word in ([f"--{name}"] if value is True else [f"--{name}", str(value)])]


def run_audit(model: Model, options: ModelOptions, plan: AuditPlan, out: PathLike | None) -> AuditResult:
    with (
        claim(out, "audit") as output,
        borrowed(model),
        seeded(plan.seed, plan.device),
        true_float32(),
        each_warning_once(),
    ):
        data = plan.sets[MAIN]
        keep_private(plan.columns.subject, plan.sets.values())

        def data_classes() -> list[str]:
            return classes_of(data.labels or [item.label for item in data], data.source.order)

        first_shape = plan.selections[MAIN].sampled.first_shape
        classifier = load_model(model, options, plan.device, first_shape, plan.seed, data_classes=data_classes)
        require_head(classifier)
        if levels := classifier.preprocess.levels or shared_levels(plan.sets.values()):  # or a dark shift would be lit
            plan = replace(plan, sets={name: images.on_scale(levels) for name, images in plan.sets.items()})
        classifier.require_precision(exact_precision(plan.precision))
        if output:
            output.expect(model=classifier.fingerprint(), **_request(plan))
        adapted = _adapted(classifier, plan)
        predictor = Predictor(adapted, plan.precision, plan.batch_size, plan.threshold)
        _, scope = planned(adapted, plan.sets, plan.columns)
        if plan.rules:  # one on a cue that turns out to lack its teacher fails, and is not refused
            check_rules(plan.rules, audit_outline(replace(scope, finds_objects=True), plan))
        teacher = _teacher(plan, adapted)
        describer = None if plan.phrases is None else Describer(plan.phrases, plan.device)

        parts = _measured(predictor, classifier, plan, teacher)
        record = without_paths(audit_record(classifier, predictor, parts, plan, teacher, describer))
        record = record.replacing(rules=[rule.check(record.tree) for rule in plan.rules])
        sets = {name: part.observations() for name, part in parts.items()}
        write_report = partial(_write_report, record, parts[MAIN].lead.gallery)
        if output:
            output.expect(images=[fingerprint(seen.digests, seen.labels) for seen in sets.values()])
            write_predictions(output.path / PREDICTIONS, sets)
            write_report(output.path)
        folder = output.path if output else None
        return AuditResult(record.tree, folder, record, sets, _text=partial(audit_text, record), _report=write_report)


def _measured(
    predictor: Predictor, classifier: Classifier, plan: AuditPlan, teacher: Teacher | NoTeacher
) -> dict[str, HeldOut]:
    hashes, subjects = classifier.training_hashes, classifier.training_subjects
    if plan.trained_on is not None:
        hashes, subjects = plan.trained_on, plan.trained_subjects
    parts = {}
    for name, selection in plan.selections.items():
        probes = {} if name else plan.probes
        part = survey(predictor, selection, probes, name or "Auditing", plan.may_sample, signs=hashes is not None)
        parts[name] = held_out(part, hashes, subjects, selection.columns.subject)
        predictor = replace(predictor, classifier=adopt_names(predictor.classifier, part.match))

    def examine(part: Survey) -> Survey:
        # Each way of counting look-alikes gets findings of its own, but only a rule is worth the second search.
        if not plan.probes or not (part is parts[MAIN].lead or plan.has_rule_on_probes):
            return part
        guide = teacher if isinstance(teacher, Teacher) and plan.scans else None
        return examined(part, predictor, plan.probes, plan.seed, guide, plan.may_sample)

    main = parts[MAIN]
    return parts | {MAIN: replace(main, whole=examine(main.whole), rest=main.rest and examine(main.rest))}


def _teacher(plan: AuditPlan, classifier: Classifier) -> Teacher | NoTeacher:
    if isinstance(plan.teacher, Teacher | NoTeacher):
        return plan.teacher
    if plan.teacher is None and plan.phrases is None and not plan.scans:
        return NoTeacher("the default teacher comes with the probe reliance")
    return open_teacher(plan.teacher, classifier.preprocess.size, plan.device, plan.precision)


def _write_report(record: AuditRecord, gallery: Gallery, folder: Path) -> None:
    gallery.write(folder)
    write_json(folder / "audit.json", record.tree)
    write_audit_report(record, folder)


def _request(plan: AuditPlan) -> Json:
    return {
        "data": {name: images.name for name, images in plan.sets.items()},
        "probes": list(plan.probes),
        "function": [digest for probe in plan.probes.values() if (digest := getattr(probe, "source_digest", None))],
        "precision": exact_precision(plan.precision),
        **request_of(plan.cues),
        "group": plan.columns.groups,
        "subject": plan.columns.subject,
        "teacher": os.fspath(plan.teacher) if isinstance(plan.teacher, str | os.PathLike) else None,
    } | {key: getattr(plan, key) for key in ("limit", "seed", "threshold", "finding")}


def _adapted(classifier: Classifier, plan: AuditPlan) -> Classifier:
    if plan.finding is None:
        require_single_label(classifier)
    else:
        classifier = classifier.for_finding(plan.finding)
    for probe in plan.probes.values():
        classifier = probe.adapt(classifier)
    return classifier
