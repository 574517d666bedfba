"""Before any work: the model, the images that it trains on, and which of the others count as evidence."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skindeep.copies import assign, read_signatures, short_hashes, was_seen
from skindeep.core.errors import require, unknown
from skindeep.core.folders import Json, Output
from skindeep.core.hardware import pick_device
from skindeep.core.messages import warn
from skindeep.core.options import Columns, ModelOptions, TrainingOptions
from skindeep.core.rules import COUNT, SHARE, SIGNED_SHARE, Rule, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.cues import CUES
from skindeep.data.imageset import Data, ImageSet, open_data, open_unlabelled
from skindeep.data.matching import classes_of
from skindeep.data.reader import Reader
from skindeep.data.subjects import keep_private
from skindeep.learn.guides import check_guides
from skindeep.learn.settings import check_settings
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

_SHARE = 0.1
_SEEN_BY_START = (
    "Without --val, the audits use a tenth of DATA that the fine-tuning does not see. If the model was first trained "
    "on those images, its clean accuracy is too high, and so is the cost of the cure."
)


class Request(NamedTuple):
    """The keywords of `harden` that no other command shares."""

    model: Model
    data: Data
    val: Data | None = None
    shifts: Mapping[str, Data] | None = None
    keep: Iterable[str] = ()
    limit: int | None = None
    require: Iterable[str] = ()
    groups: Sequence[str] = ()
    subject: str | None = None


@dataclass(frozen=True)
class Case:
    """All that the later steps go by."""

    start: Classifier
    training: ImageSet
    classes: int  # in the training data
    unlabelled: ImageSet | None
    teacher: Teacher | NoTeacher
    guide: Model | None  # the teacher, if the cure learns from it
    settings: Json  # those that the user gave
    kept: list[str]
    rules: list[Rule]
    exam: AuditPlan
    is_held_out: bool  # whether some of the clean images are new to the cure
    warnings: list[str]
    output: Output | None

    @property
    def folder(self) -> Path | None:
        return self.output.path if self.output else None


class Split(NamedTuple):
    training: ImageSet
    held_out: ImageSet
    signatures: list[bytes]  # of the training images
    is_tenth: bool


class Evidence(NamedTuple):
    hashes: np.ndarray  # of the images that all three audits leave out
    is_held_out: bool  # whether some of the clean images are new to the cure
    warnings: list[str]


def prepare(request: Request, tuning: TrainingOptions, options: ModelOptions, output: Output | None) -> Case:
    settings, options = read_options(tuning, options)
    require("method" not in settings, "harden chooses the method itself. To choose it, use train.")
    require(not options.from_scratch, "harden fine-tunes a trained model, so from_scratch does not apply.")
    rules, kept, limit = (
        parse_rules(request.require),
        _cues(request.keep),
        convert(request.limit, int | None, "--limit"),
    )
    device, checked, columns = (
        pick_device(tuning.device),
        check_settings(settings),
        Columns(request.groups, request.subject),
    )

    images, shifts = open_data(request.data, options=options), open_shifts(request.shifts, options=options)
    labels = set(images.labels or (item.label for item in images))
    require(len(labels) > 1, f"harden needs two classes, and {images.name} has only {min(labels)!r}.")
    val = None if request.val is None else open_data(request.val, options=options)
    pool = None if tuning.unlabelled is None else open_unlabelled(tuning.unlabelled, options=options)
    keep_private(columns.subject, [images, val, pool, *shifts.values()])

    names = partial(classes_of, labels, images.source.order)
    start = load_model(
        request.model, options, device, images.first_shape, checked.seed, to_train=True, data_classes=names
    )
    require_head(start)
    start, _ = planned(start.replacing(trained=True), {MAIN: images}, Columns())
    split = split_data(images, val, columns, checked.seed)
    sets = {MAIN: split.held_out} | shifts
    start, scope = planned(start, sets, columns)

    precision = "fp32" if checked.precision == "fp32" else "auto"
    guide = None if tuning.teacher is None else named_teacher(tuning.teacher)
    teacher = open_teacher(tuning.teacher, start.preprocess.size, device, precision, checked.teacher_size)
    if isinstance(teacher, Teacher) and (guide is not None or pool is not None):
        guide = teacher.classifier
    check_guides(pool, guide, start, split.training, checked)
    exam = AuditPlan(sets, hardening_probes(), device, checked.seed, columns, limit=limit, teacher=teacher)
    check_rules(rules, _outline(replace(scope, finds_objects=True), exam))
    samples = {name: selection.sampled for name, selection in exam.selections.items()}
    hashes, is_held_out, warnings = find_evidence(split, samples, pool, columns.subject, start.training_hashes)
    exam = replace(exam, may_sample=True, precision=precision, trained_on=hashes)
    if output:
        sources = [(MAIN, part.name, len(part)) for part in (split.training, split.held_out)]
        sources += [(name, part.name, len(part)) for name, part in samples.items() if name != MAIN]
        asked = {"options": settings, "keep": kept, "limit": limit, "group": columns.groups, "subject": columns.subject}
        output.expect(start=start.fingerprint(), sources=sources, **asked)
    return Case(
        start,
        split.training,
        len(labels),
        pool,
        teacher,
        guide,
        settings,
        kept,
        rules,
        exam,
        is_held_out,
        warnings,
        output,
    )


def _cues(keep: Iterable[str]) -> list[str]:
    curable = [name for name, cue in CUES.items() if cue.cure]
    cues = sorted({cue.strip() for item in ([keep] if isinstance(keep, str) else keep) for cue in item.split(",")})
    for cue in cues:
        if cue not in curable:
            raise unknown("cue for --keep:", cue, curable)
    left = [name for name in curable if name not in cues and CUES[name].part_of not in cues]
    require(left, "With every cue kept, nothing is left to cure.")
    return cues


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


def split_data(data: ImageSet, val: ImageSet | None, columns: Columns, seed: int) -> Split:
    """Without `val`, a tenth is held out, with its copies and its subjects' other images."""
    too_few = f"{data.name} has too few unrelated images to hold some out. Give --val."
    require(val is not None or len(data) >= 2 / _SHARE, too_few)
    read = read_signatures(data)
    if val is not None:
        return Split(data, val, read.signatures, False)
    groups = [read.column(name) for name in columns.groups]
    subjects = read.subjects(columns.subject) if columns.subject else None
    parts = assign(read.signatures, [1 - _SHARE, _SHARE], read.labels, groups=groups, subjects=subjects, seed=seed)
    rows = np.array(read.rows)[parts == 1]
    held = np.isin(data.rows, rows)
    require(held.any(), too_few)
    signatures = list(compress(read.signatures, ~np.isin(read.rows, rows)))
    training, held_out = (replace(data, rows=data.rows[part]) for part in (~held, held))
    return Split(training, held_out, signatures, True)


def find_evidence(
    split: Split,
    audited: Mapping[str, ImageSet],
    unlabelled: ImageSet | None,
    subject: str | None,
    remembered: np.ndarray | None,
) -> Evidence:
    """`remembered` are the hashes of the images that the starting model was trained on."""
    main, seen, warnings = read_signatures(audited[MAIN]), list(split.signatures), []
    if subject and (shared := np.isin(ids := main.subjects(subject), split.training.subjects(subject))).any():
        seen += compress(main.signatures, shared)
        warnings.append(
            f"{len(set(ids[shared])):,} subject(s) of {split.held_out.name} are also in the training data, so their "
            f"{shared.sum():,} image(s) count as seen in training."
        )
    if unlabelled is not None:
        seen += (pool := read_signatures(unlabelled).signatures)
        given = short_hashes(pool)
        # Where most of a shift was given, the rest are likelier to be copies that were missed than new images.
        for read in (read_signatures(images) for name, images in audited.items() if name != MAIN):
            seen += read.signatures if _share_seen(read, given) >= 0.5 else ()
    # That the starting model saw the clean images only overstates what the cure costs on them.
    is_held_out = _share_seen(main, short_hashes(seen)) < 1
    if split.is_tenth and remembered is None:
        warnings.append(_SEEN_BY_START)
    elif split.is_tenth and _share_seen(main, remembered) >= 0.5:
        seen += main.signatures  # so that all are audited and marked as seen, and not just the last few
    return Evidence(short_hashes(seen, remembered), is_held_out, [*map(warn, warnings)])


def _share_seen(read: Reader, hashes: np.ndarray | None) -> float:
    return float(was_seen(read.signatures, hashes).mean())
