"""An audit's result, from what was observed."""

from collections.abc import Iterator, Mapping

from torch import Tensor

from skindeep.causes import Explanation, Labelled, diagnose
from skindeep.core.folders import FORMATS, Json
from skindeep.core.messages import warn
from skindeep.core.pseudonyms import SUBJECTS_FILE
from skindeep.core.rules import LOOK_ALIKES, SIGNED_SHARE, Range
from skindeep.core.version import __version__
from skindeep.measure.catalog import contents_of
from skindeep.measure.describing import Describer
from skindeep.measure.errors import chance_warning
from skindeep.measure.examples import described, slices_of, worst_class
from skindeep.measure.held_out import HeldOut
from skindeep.measure.inference import Predictor
from skindeep.measure.metrics import Scope
from skindeep.measure.observations import CLEAN, MAIN, Observations, needs_images
from skindeep.measure.probes.base import Probe
from skindeep.measure.summary import outline, summarize
from skindeep.measure.survey import Survey
from skindeep.models.classifier import Classifier
from skindeep.models.runtime import exact_precision
from skindeep.models.teacher import NO_PATCHES, NoTeacher, Teacher
from skindeep.results.audit import (
    AuditedImages,
    AuditedModel,
    AuditRecord,
    AuditRequest,
    DataScan,
    Images,
    Skipped,
    TeacherUse,
)
from skindeep.results.scores import LookAlikes
from skindeep.scanning.results import CueScan
from skindeep.scanning.survey import cue_outline, scan_cues
from skindeep.scanning.taught import Taught
from skindeep.workflows.audit_plan import AuditPlan

_LEAST_SIDE = 8
_CAUSES = dict.fromkeys(("explained", "fall"), SIGNED_SHARE.with_interval()) | {"causes": Range(-1, 1, nested=True)}


def audit_outline(scope: Scope, plan: AuditPlan) -> Json:
    tree, alike = outline(scope, plan.probes), {LOOK_ALIKES: LookAlikes.outline()}
    shifts = {name: entry | Images.outline() | alike | _CAUSES for name, entry in tree["shifts"].items()}
    scan = cue_outline(plan.cues, plan.columns.groups) if plan.scans else None
    return tree | AuditRecord.outline() | alike | {"data": Images.outline(), "shifts": shifts, "scan": scan}


def _images(part: HeldOut) -> Images:
    seen, reader = part.whole.seen, part.whole.reader
    return Images(
        source=reader.images.name,
        images=len(seen),
        skipped=[Skipped(**entry) for entry in reader.skipped],
        classes=len(seen.classes),
        matched_by=part.whole.match.by,
        subjects=None if seen.subject_names is None else int(seen.subjects.max()) + 1,
        left_out=part.left_out,
        seen_in_training=part.seen_in_training,
    )


def _evidence(part: HeldOut, lead: Json, other: Json) -> Json:
    """What rules go by, for every figure of the set. `lead` and `other` are its figures, counted either way."""
    alike: Json = {"images": part.look_alikes}
    if part.look_alikes:
        counted, uncounted = (other, lead) if part.leads_with_rest else (lead, other)
        alike |= {"counted": not part.leads_with_rest, "with": counted, "without": part.rest and uncounted}
    absent = part.lead.seen.absent
    return {"seen_in_training": part.seen_in_training, LOOK_ALIKES: alike} | (
        {"needs": needs_images(absent)} if absent else {}
    )


def _finds_objects(main: Survey) -> bool:
    return main.sample is not None and main.sample.sight is not None


def _summary(surveys: Mapping[str, Survey], classifier: Classifier, probes: Mapping[str, Probe]) -> Json:
    main, sets = surveys[MAIN], {name: part.seen for name, part in surveys.items()}
    contents = {name: contents_of(seen) for name, seen in sets.items()}
    scope = Scope(
        classifier.preprocess.shape, classifier.history, contents, main.reader.images.has_masks, _finds_objects(main)
    )
    return summarize(sets, scope, probes)


def _figures(classifier: Classifier, parts: Mapping[str, HeldOut], plan: AuditPlan) -> Json:
    lead = other = _summary({name: part.lead for name, part in parts.items()}, classifier, plan.probes)
    if any(part.rest for part in parts.values()):
        probes = plan.probes if plan.has_rule_on_probes else {}
        other = _summary({name: part.other for name, part in parts.items()}, classifier, probes)
    shifts = {
        name: entry | _images(parts[name]).field_values() | _evidence(parts[name], entry, other["shifts"][name])
        for name, entry in lead["shifts"].items()
    }
    keys = lead.keys() - {"shifts"} if plan.has_rule_on_probes else {CLEAN, "per_class", "groups"}
    ways = ({key: figures for key, figures in tree.items() if key in keys} for tree in (lead, other))
    return lead | _evidence(parts[MAIN], *ways) | {"shifts": shifts}


def audit_record(
    loaded: Classifier,
    predictor: Predictor,
    parts: Mapping[str, HeldOut],
    plan: AuditPlan,
    teacher: Teacher | NoTeacher,
    describer: Describer | None,
) -> AuditRecord:
    """`predictor` runs the `loaded` model as the probes have adapted it."""
    classifier, surveys = predictor.classifier, {name: part.lead for name, part in parts.items()}
    main, figures = surveys[MAIN], _figures(classifier, parts, plan)
    for name, entry in figures["shifts"].items():
        entry["worst_class"] = worst_class(surveys[name], main.gallery)
        entry |= _explanation(predictor, main, surveys[name]).field_values() if plan.explains else {}
    del figures["shortcuts"]  # the record works it out from its findings
    for spec in (spec for spec, probe in plan.probes.items() if probe.tests_cues):
        findings = main.seen.notes[spec]
        figures["reliance"] = described(findings, main, describer) if describer else findings
    if isinstance(teacher, Teacher):
        figures |= slices_of(surveys, teacher, describer, main.gallery)
        lacks = None if teacher.sees_patches else NO_PATCHES.reason
        use = TeacherUse(name=teacher.name, finds_objects=_finds_objects(main), lacking=lacks)
    else:
        use = TeacherUse(lacking=teacher.reason)
    model: Json = {"name": classifier.name, "classes": classifier.outputs, "history": classifier.history}
    looks: Json = {"sparse": main.is_sparse, "gray": main.has_gray, "masks": main.reader.images.has_masks}
    is_trainable = any(weight.requires_grad for weight in loaded.parameters())
    routes = {CLEAN: exact_precision(plan.precision)}
    routes["probes"] = predictor.routes[True].precision if True in predictor.routes else routes[CLEAN]
    routes |= {"teacher": teacher.precision} if isinstance(teacher, Teacher) else {}
    record = AuditRecord(
        format=FORMATS["audit"],
        version=__version__,
        model=AuditedModel(**model, preprocessing=loaded.preprocess.describe()),  # a wrapper's has no mean or std
        data=AuditedImages(**_images(parts[MAIN]).field_values(), **looks),
        teacher=use,
        scan=DataScan(**_scan(main, plan, use.lacking or "").field_values()) if plan.scans else None,
        samples=main.gallery.entries,
        device=classifier.device.type,
        precision=exact_precision(plan.precision),
        routes=routes,
        partly_bf16="bf16" in routes.values() and routes[CLEAN] != "bf16",
        request=AuditRequest(advice=plan.gives_advice, trainable=is_trainable, flags=plan.flags),
        **{key: getattr(plan, key) for key in ("threshold", "finding", "seed")},
        **figures,
    )
    found = dict.fromkeys(_warnings(classifier, {name: part.seen for name, part in surveys.items()}, plan, record.tree))
    given = [*classifier.warnings, *(warning for part in surveys.values() for warning in part.reader.warnings)]
    return record.replacing(warnings=[*map(warn, found), *given])


def _explanation(predictor: Predictor, main: Survey, shift: Survey) -> Explanation:
    def logits(pixels: Tensor) -> Tensor:
        images = predictor.prepare(pixels)
        return predictor.quickened(images, may_round=True).logits(images)

    return diagnose(logits, Labelled.of(main), Labelled.of(shift), predictor.choose).explanation(main.gallery.save)


def _scan(main: Survey, plan: AuditPlan, lacking: str) -> CueScan:
    if plan.scan:
        return plan.scan
    taught: Taught | NoTeacher = NoTeacher(lacking)
    if (sample := main.sample) is not None and sample.sight is not None:
        rows, subjects = main.order[: len(sample)], main.seen.subject_names
        labels = [main.seen.labels[row] for row in rows]
        taught = Taught(sample.sight, sample.pixels, labels, None if subjects is None else subjects[rows])
    return scan_cues(main.reader.images, plan.columns, plan.seed, main.reader, taught, plan.cues)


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
    if plan.columns.subject and classifier.training_hashes is not None and not any(classifier.training_subjects or ()):
        yield (
            "This run does not know which subjects it was trained on, so those count too. Train with --subject, and "
            f"keep its {SUBJECTS_FILE}; or look for shared subjects with skindeep scan --val."
        )
    for name, seen in sets.items():
        if plan.columns.subject and seen.subject_names is None:
            yield f"The shift {name} has no column {plan.columns.subject!r}, so its intervals count images."
