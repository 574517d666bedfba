"""Before any work: reading the request, and refusing what cannot be done."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

from skindeep.core.errors import require
from skindeep.core.folders import FORMATS, Json, Output
from skindeep.core.hardware import pick_device
from skindeep.core.messages import warn
from skindeep.core.options import Columns, ModelOptions, TrainingOptions
from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE, Rule, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.cues.own import chosen_cues
from skindeep.data.imageset import Data, ImageSet, open_data, open_unlabelled, shared_levels
from skindeep.data.matching import classes_of, match_labels
from skindeep.data.subjects import keep_private
from skindeep.hardening.sets import Split, hold_out, known_images, unlabelled_only
from skindeep.learn.guides import check_guides
from skindeep.learn.plan import for_training
from skindeep.learn.settings import check_settings, is_pretrained
from skindeep.measure.catalog import catalog
from skindeep.measure.metrics import Scope
from skindeep.measure.observations import MAIN
from skindeep.measure.planning import planned
from skindeep.measure.probes import hardening_probes
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model, require_head
from skindeep.models.teacher import NoTeacher, Teacher, named_teacher, open_teacher
from skindeep.results.comparison import difference_outline
from skindeep.results.hardening import MODELS, Gains
from skindeep.workflows.audit import open_shifts
from skindeep.workflows.audit_content import audit_outline
from skindeep.workflows.audit_plan import AuditPlan
from skindeep.workflows.train import read_options

_TENTH, _HALF = 0.1, 0.5
_SITE = "site"  # the name of the shift that is held out from --site
# The steps and the batch of a pretrained model, and of a small network. The site's own images teach in fewer steps.
_CAREFUL_BUDGET, _SMALL_BUDGET, _WITH_SITE = (750, 32), (1300, 64), 0.4


class Request(NamedTuple):
    """The keywords of `harden` that no other command shares."""

    model: Model
    data: Data
    val: Data | None = None
    shifts: Mapping[str, Data] | None = None
    site: Data | None = None
    keep: Iterable[str] = ()
    limit: int | None = None
    require: Iterable[str] = ()
    groups: Sequence[str] = ()
    subject: str | None = None


@dataclass(frozen=True)
class Case:
    """All that the later steps go by."""

    start: Classifier
    student: Classifier  # the same network, with the preprocessing of the fine-tunings
    options: ModelOptions
    training: ImageSet
    classes: int  # in the training data
    site: ImageSet | None  # labelled, and not held out
    unlabelled: ImageSet | None
    teacher: Teacher | NoTeacher
    guide: Model | None  # the teacher, if the fine-tuning learns from its features
    settings: Json  # those that the user gave
    kept: list[str]
    rules: list[Rule]
    exam: AuditPlan
    is_held_out: bool  # whether some of the clean images are new to the fine-tunings
    warnings: list[str]
    output: Output | None

    @property
    def folder(self) -> Path | None:
        return self.output.path if self.output else None

    @property
    def is_careful(self) -> bool:
        return bool(self.settings.get("careful", is_pretrained(self.start)))

    @property
    def batch_size(self) -> int:
        return int(self.settings.get("batch_size", (_CAREFUL_BUDGET if self.is_careful else _SMALL_BUDGET)[1]))

    @property
    def steps(self) -> int:
        if "epochs" in self.settings:
            return math.ceil(self.settings["epochs"] * len(self.training) / self.batch_size)
        usual = (_CAREFUL_BUDGET if self.is_careful else _SMALL_BUDGET)[0]
        return int(self.settings.get("steps", usual * (_WITH_SITE if self.site or self.unlabelled else 1)))

    def may_change(self, perturbs: frozenset[str]) -> bool:
        return perturbs.isdisjoint(CUES[name].part_of or name for name in self.kept)


def prepare(request: Request, tuning: TrainingOptions, options: ModelOptions, output: Output | None) -> Case:
    settings, options = read_options(tuning, options)
    require("method" not in settings, "harden chooses the method itself. To choose it, use train.")
    require(not options.from_scratch, "harden fine-tunes a trained model, so from_scratch does not apply.")
    rules, cues, asked = parse_rules(request.require), chosen_cues(keep=request.keep), check_settings(settings)
    kept = sorted(name for name, cue in cues.items() if cue.kept)
    limit, columns = convert(request.limit, int | None, "--limit"), Columns(request.groups, request.subject)
    device, seed = pick_device(tuning.device), asked.seed

    labelled = (None if one is None else open_data(one, options=options) for one in (request.val, request.site))
    pool = None if tuning.unlabelled is None else open_unlabelled(tuning.unlabelled, options=options)
    images, shifts = open_data(request.data, options=options), open_shifts(request.shifts, options=options)
    given = [images, *labelled, pool]
    keep_private(columns.subject, [*given, *shifts.values()])
    start, classes = _load(request.model, images, options, device, seed)
    levels = start.preprocess.levels or shared_levels([*given, *shifts.values()])  # or the hashes would not agree
    data, (val, site, pool) = images.on_scale(levels), (one and one.on_scale(levels) for one in given[1:])

    split = Split(data, val) if val else hold_out(data, _TENTH, columns, seed, "Give --val.")
    sets = {MAIN: split.held_out} | {name: images.on_scale(levels) for name, images in shifts.items()}
    warnings = [split.warning]
    if site is not None:
        match_labels(site.labels or [], site.source.order, start.classes, start.outputs, site.name)
        half = None
        if not shifts:
            site, half, warning = hold_out(site, _HALF, columns, seed, "Give more, or a --shift to judge by.")
            sets, warnings = sets | {_SITE: half}, [*warnings, warning]
    start, scope = planned(start, sets, columns)

    precision = "fp32" if asked.precision == "fp32" else "auto"
    teacher = open_teacher(tuning.teacher, start.preprocess.size, device, precision, asked.teacher_size)
    guide = None if tuning.teacher is None or site or pool else named_teacher(tuning.teacher)
    guide = teacher.classifier if guide is not None and isinstance(teacher, Teacher) else guide
    check_guides(pool, guide, start, split.training, asked)
    require(not (site and asked.filters), "--site does not go with filters.")
    pool = unlabelled_only(pool, site, half, columns.subject) if pool and site else pool

    exam = AuditPlan(sets, hardening_probes(), device, seed, columns, limit=limit, teacher=teacher, cues=cues)
    check_rules(rules, _outline(replace(scope, finds_objects=True), exam))
    learned = [images for images in (split.training, site, pool) if images]
    known = known_images(start, learned, exam.selections[MAIN].sampled, val is None, columns.subject)
    if output:
        sources = [(images.name, len(images)) for images in learned] + [
            (name, one.name, len(one)) for name, one in sets.items()
        ]
        flags = {"options": settings, "keep": kept, "limit": limit, "group": columns.groups, "subject": columns.subject}
        output.expect(start=start.fingerprint(), sources=sources, format=FORMATS["harden"], **flags)
    lacking = [name for name in columns.groups if not data.has_column(name)]
    warnings += [f"{data.name} has no column {name!r}, so the cure cannot draw its groups evenly." for name in lacking]
    return Case(
        start=start,
        student=for_training(start, [split.training], keeps_crop=options.resize is not None),
        options=ModelOptions(resize=options.resize),
        training=split.training,
        classes=classes,
        site=site,
        unlabelled=pool,
        teacher=teacher,
        guide=guide,
        settings=settings,
        kept=kept,
        rules=rules,
        exam=replace(
            exam, may_sample=True, precision=precision, trained_on=known.hashes, trained_subjects=known.subjects
        ),
        is_held_out=known.is_held_out,
        warnings=[warn(text) for text in (*warnings, *known.warnings) if text],
        output=output,
    )


def _load(
    model: Model, data: ImageSet, options: ModelOptions, device: torch.device, seed: int
) -> tuple[Classifier, int]:
    """With the number of classes in the data."""
    labels = set(data.labels or (item.label for item in data))
    require(len(labels) > 1, f"harden needs two classes, and {data.name} has only {min(labels)!r}.")
    names = partial(classes_of, labels, data.source.order)
    start = load_model(model, options, device, data.first_shape, seed, to_train=True, data_classes=names)
    require_head(start)
    return planned(start.replacing(trained=True), {MAIN: data}, Columns())[0], len(labels)


def _outline(scope: Scope, exam: AuditPlan) -> Json:
    """The figures that a rule may name."""
    gain, changes = SIGNED_SHARE.with_interval(), difference_outline(catalog(scope, exam.probes))
    gains = dict.fromkeys(Gains.model_fields, gain)
    return {
        "recommended": SHARE,
        "beat_control": SHARE,
        "evidence": gains | {"worst_group": dict.fromkeys(exam.columns.groups, gains)},
        "clearly_worse": {"count": COUNT},
        "clean_cost": gain,
        "alternative": {"better": SHARE, "gain": gain, "audit": audit_outline(scope, replace(exam, probes={}))},
        "cure": {"steps": COUNT, "views": COUNT},
        "differences": {"after_vs_control": changes, "after_vs_before": changes},
        **dict.fromkeys(MODELS, audit_outline(scope, exam)),
    }
