"""The content of audit.json, from what was observed."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

from skindeep.core.folders import FORMATS, Json
from skindeep.core.messages import warn
from skindeep.core.rules import COUNT, SHARE, Range
from skindeep.core.version import __version__
from skindeep.measure.catalog import contents_of
from skindeep.measure.describing import Describer
from skindeep.measure.errors import chance_warning
from skindeep.measure.examples import cue_descriptions, slices_of, worst_class
from skindeep.measure.metrics import Scope
from skindeep.measure.observations import MAIN, Observations, needs_images
from skindeep.measure.selection import HeldOut
from skindeep.measure.summary import outline, summarize
from skindeep.measure.survey import Survey
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import NO_PATCHES, NoTeacher, Teacher
from skindeep.scanning.results import CueScan
from skindeep.scanning.survey import cue_outline, scan_cues
from skindeep.scanning.taught import Taught
from skindeep.workflows.audit_plan import AuditPlan

_LEAST_SIDE = 8
_OF_THE_DATA = {"seen_in_training": False}  # the scan runs no model, so any image is evidence there


def audit_outline(scope: Scope, plan: AuditPlan) -> Json:
    counts = dict.fromkeys(("images", "classes", "subjects"), Range(1)) | {"left_out": COUNT, "seen_in_training": SHARE}
    tree = outline(scope, plan.probes)
    shifts = {name: entry | counts for name, entry in tree["shifts"].items()}
    scan = cue_outline(plan.columns.groups) if plan.scans else None
    return tree | {"seen_in_training": SHARE, "data": counts, "shifts": shifts, "scan": scan}


def _describe_data(part: Survey, held_out: HeldOut) -> Json:
    seen = part.seen
    return {
        "source": part.reader.images.name,
        "images": len(seen),
        "skipped": part.reader.skipped,
        "classes": len(seen.classes),
        "matched_by": part.match.by,
        "subjects": None if seen.subject_names is None else int(seen.subjects.max()) + 1,
        "left_out": held_out.left_out,
        "seen_in_training": held_out.seen_in_training,
    }


def _evidence(seen: Observations, held_out: HeldOut) -> Json:
    """What rules go by, for every figure of the set."""
    return {"seen_in_training": held_out.seen_in_training} | (
        {"needs": needs_images(seen.absent)} if seen.absent else {}
    )


def audit_content(
    classifier: Classifier,
    surveys: Mapping[str, Survey],
    held_out: Mapping[str, HeldOut],
    plan: AuditPlan,
    teacher: Teacher | NoTeacher,
    describer: Describer | None,
) -> Json:
    images = held_out[MAIN].images
    main, sets = surveys[MAIN], {name: part.seen for name, part in surveys.items()}
    contents = {name: contents_of(seen) for name, seen in sets.items()}
    sight = None if main.sample is None else main.sample.sight
    scope = Scope(classifier.preprocess.shape, classifier.history, contents, images.has_masks, sight is not None)
    figures = summarize(sets, scope, plan.probes)
    for name, entry in figures["shifts"].items():
        entry |= _describe_data(surveys[name], held_out[name]) | _evidence(sets[name], held_out[name])
        entry["worst_class"] = worst_class(surveys[name], main.gallery)
    for spec in (spec for spec, probe in plan.probes.items() if probe.tests_cues):
        for cue, label, words in cue_descriptions(main.seen.notes[spec], main, describer) if describer else ():
            figures["reliance"][cue]["per_class"][label]["description"] = words
    if isinstance(teacher, Teacher):
        taught = slices_of(surveys, teacher, describer, main.gallery)
        lacks = None if teacher.sees_patches else NO_PATCHES.reason
        taught["teacher"] = {"name": teacher.name, "finds_objects": sight is not None, "lacking": lacks}
    else:
        taught = {"slices": None, "teacher": {"name": None, "finds_objects": False, "lacking": teacher.reason}}
    content = {
        "format": FORMATS["audit"],
        "version": __version__,
        "model": {
            "name": classifier.name,
            "classes": classifier.outputs,
            "history": asdict(classifier.history),
        },
        "data": _describe_data(main, held_out[MAIN])
        | {"sparse": main.is_sparse, "gray": main.has_gray, "masks": scope.has_masks},
        "warnings": [],
        **_evidence(main.seen, held_out[MAIN]),
        **figures,
        **taught,
        "scan": _scan(main, plan, taught["teacher"]["lacking"]).to_json() | _OF_THE_DATA if plan.scans else None,
        "samples": main.gallery.entries,
        **{key: getattr(plan, key) for key in ("threshold", "finding", "seed", "precision")},
        "device": classifier.device.type,
    }
    found = dict.fromkeys(_warnings(classifier, sets, plan, content))
    given = [*classifier.warnings, *(warning for part in surveys.values() for warning in part.reader.warnings)]
    return content | {"warnings": [*map(warn, found), *given]}


def _scan(main: Survey, plan: AuditPlan, lacking: str) -> CueScan:
    if plan.scan:
        return plan.scan
    taught: Taught | NoTeacher = NoTeacher(lacking)
    if (sample := main.sample) is not None and sample.sight is not None:
        rows, subjects = main.order[: len(sample)], main.seen.subject_names
        labels = [main.seen.labels[row] for row in rows]
        taught = Taught(sample.sight, sample.pixels, labels, None if subjects is None else subjects[rows])
    return scan_cues(main.reader.images, plan.columns, plan.seed, main.reader, taught)


def _warnings(
    classifier: Classifier, sets: Mapping[str, Observations], plan: AuditPlan, content: Json
) -> Iterator[str]:
    if all(probe.takes_ordinary_data for probe in plan.probes.values()):
        for warning in chance_warning(sets[MAIN]):
            _, height, width = classifier.preprocess.shape
            is_tiny = classifier.preprocess.native and min(height, width) < _LEAST_SIDE
            yield (
                f"The images have only {height}×{width} pixels, which may be the cause. {warning}"
                if is_tiny
                else warning
            )
    if not classifier.independent:
        yield (
            "The model's answer for an image is random or depends on the rest of the batch. "
            "Was it exported in training mode?"
        )
    for spec, probe in plan.probes.items():
        yield from probe.warnings(spec, content)
    for name, seen in sets.items():
        if plan.columns.subject and seen.subject_names is None:
            yield f"The shift {name} has no column {plan.columns.subject!r}, so its intervals count images."
