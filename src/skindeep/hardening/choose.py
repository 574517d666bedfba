"""The cure that an audit calls for."""

import sys
from collections import Counter
from dataclasses import replace

import numpy as np

from skindeep.core.folders import Json
from skindeep.core.hardware import pick_precision
from skindeep.core.messages import warn
from skindeep.core.options import Columns
from skindeep.cues import CUES
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.hardening.prepare import Case
from skindeep.learn.duration import estimate_seconds, roughly
from skindeep.learn.orientation import has_no_upright
from skindeep.learn.prescription import Prescription, Situation, fine_tuning, is_uneven, prescribe
from skindeep.learn.settings import check_settings, is_pretrained
from skindeep.measure.groups import LEAST_IMAGES
from skindeep.measure.inferred_groups import inferred_group
from skindeep.measure.observations import MAIN, rows_by_value
from skindeep.measure.slices import appearance
from skindeep.measure.survey import match_to
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import Teacher
from skindeep.results.comparison import NamedAudit
from skindeep.scanning.results import CueScan
from skindeep.workflows.train import Plan

# An audit shows the model each image about so often, and those of its sample so much more often.
_PASSES, _SAMPLE_PASSES, _SAMPLE = 5, 12, 1000
_OF_OTHER_CLASSES = 2000  # images that the teacher sees, beside all those of a class with a slice
_TURNED = "Turning an image seldom changes the model's answer, so the cure and the control both turn and mirror images."


def cure_settings(start: Classifier, given: Json, gentle: bool) -> Json:
    defaults = fine_tuning(start, gentle, _is_careful(start, given))
    return {key: value for key, value in defaults.items() if key != "steps" or "epochs" not in given} | given


def _is_careful(start: Classifier, given: Json) -> bool:
    return bool(given.get("careful", is_pretrained(start)))


def _inferred_rows(audit: NamedAudit, start: Classifier, images: ImageSet, teacher: Teacher) -> dict[str, list[int]]:
    """For each class, the rows of its training images in a group that a slice of the clean audited images reveals."""
    seen, labels = audit.sets[MAIN], images.labels or [item.label for item in images]
    outputs = match_to(start, images, labels).outputs
    classes = np.array([outputs[label] for label in labels])
    slices = {own: one for one in seen.slices.values() if (own := int(seen.truth[one.rows[0]])) in classes}
    if not slices:
        return {}
    is_shown, random = np.isin(classes, list(slices)), np.random.default_rng(audit.summary["seed"])
    is_shown[random.permutation(np.flatnonzero(~is_shown))[:_OF_OTHER_CLASSES]] = True
    reader = Reader(replace(images, rows=images.rows[is_shown]), start.preprocess)
    features = np.concatenate([appearance(teacher, part.pixels) for part in reader.batches(64, "Looking for slices")])
    is_read = np.isin(images.rows, reader.rows)
    rows, classes, names = images.rows[is_read], classes[is_read], np.array(labels, str)[is_read]
    inside = inferred_group(features, classes, {own: one.resemblance(features) for own, one in slices.items()})
    sizes = Counter(map(str, labels))
    found = {str(names[own[0]]): rows[own[inside[own]]].tolist() for own in rows_by_value(names)}
    return {name: part for name, part in found.items() if LEAST_IMAGES <= len(part) <= sizes[name] - LEAST_IMAGES}


def choose(case: Case, before: NamedAudit) -> tuple[Plan, Prescription]:
    start, images, given, audit, groups = (
        case.start,
        case.training,
        case.settings,
        before.summary,
        case.exam.columns.groups,
    )
    known = tuple(name for name in groups if images.has_column(name))
    warnings = [
        warn(f"{images.name} has no column {name!r}, so the cure cannot draw its groups evenly.")
        for name in groups
        if name not in known
    ]
    findings, careful, seed = before.record.findings, _is_careful(start, given), audit["seed"]
    # One gray photo among colored ones is no gray data.
    gray = start.preprocess.channels == 1 or (
        audit["data"]["gray"] and any(one.changes_too_little and CUES[one.cue].carries_object for one in findings)
    )
    uneven = careful and is_uneven(images.labels or (item.label for item in images))
    scanned = CueScan.model_validate(audit["scan"]).cues
    in_data = [name for name, found in scanned.items() if found.status.flagged or found.flagged_classes]
    slices = (
        _inferred_rows(before, start, images, case.teacher) if isinstance(case.teacher, Teacher) and not known else {}
    )
    cure = prescribe(
        findings, in_data, case.kept, Situation(careful, gray, images.has_masks, known, uneven, tuple(slices))
    )
    # Going back toward the start would undo the new head.
    own: Json = {"fit_head": True, "keep_start": 0.0} if known or slices else {}
    if careful and cure.gentle and "turn" not in given and has_no_upright(start, images, seed):
        own["turn"] = True
        cure = cure._replace(reasons=[*cure.reasons, _TURNED])
    settings = cure_settings(start, own | given, cure.gentle) | {"method": cure.method}
    inferred = [row for rows in slices.values() for row in rows]
    plan = Plan(start, [images], settings, keep_head=True, columns=Columns(known), warnings=warnings, slices=inferred)
    return replace(plan, unlabelled=case.unlabelled, teacher=case.guide, finder=case.teacher), cure


def announce_duration(case: Case) -> None:
    exam, asked = case.exam, check_settings(cure_settings(case.start, case.settings, gentle=True))
    views = asked.length * asked.batch_size or round((asked.epochs or 0) * len(case.training))
    views *= 1 if asked.careful else 2  # a gentle cure has two views
    held_out, *shifted = (min(len(images), exam.limit or len(images)) for images in exam.sets.values())
    audited = sum(shifted) + (1 + _PASSES) * held_out + _SAMPLE_PASSES * min(held_out, _SAMPLE)
    precision = pick_precision(asked.precision, exam.device, training=True)
    duration = roughly(estimate_seconds(case.start, precision, 2 * views, 3 * audited))
    more = ", and the teacher's pass over the images" * isinstance(case.teacher, Teacher)
    print(f"Three audits and two fine-tunings will take {duration} on this {exam.device.type}{more}.", file=sys.stderr)
