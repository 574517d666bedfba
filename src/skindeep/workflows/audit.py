"""`audit`: measure a model under probes and shifts."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch

from skindeep.core import errors
from skindeep.core.folders import FORMATS, Json, PathLike, as_json, claim, write_json
from skindeep.core.hardware import check_seed, pick_device, pick_precision, seeded, true_float32
from skindeep.core.messages import warn
from skindeep.core.options import Columns, Computing, ModelOptions, as_keywords
from skindeep.core.results import Result
from skindeep.core.rules import COUNT, Rule, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import fingerprint
from skindeep.measure.catalog import contents_of
from skindeep.measure.errors import chance_warning
from skindeep.measure.inference import Predictor
from skindeep.measure.metrics import Scope
from skindeep.measure.observations import MAIN, Observations
from skindeep.measure.planning import columns_in, planned
from skindeep.measure.predictions_file import PREDICTIONS, write_predictions
from skindeep.measure.probes import Probes, open_probes
from skindeep.measure.probes.base import Probe
from skindeep.measure.summary import outline, summarize
from skindeep.measure.survey import Survey, adopt_names, survey
from skindeep.models.classifier import Classifier, borrowed
from skindeep.models.load import Model, load_model, require_head, require_single_label
from skindeep.report.audit import audit_text, write_audit_report
from skindeep.scanning.results import without_untested
from skindeep.scanning.survey import cue_outline, scan_cues

_LEAST_SIDE = 8


@dataclass(frozen=True, eq=False)
class AuditResult(Result):
    _sets: dict[str, Observations] = field(repr=False)


@dataclass(frozen=True)
class AuditPlan:
    """All that is asked of a model."""

    sets: Mapping[str, ImageSet]
    probes: Mapping[str, Probe]
    device: torch.device
    seed: int = 0
    columns: Columns = field(default_factory=Columns)
    rules: Sequence[Rule] = ()
    precision: str = "fp32"
    batch_size: int | None = None
    limit: int | None = None  # already applied to `sets`
    threshold: float | None = None
    finding: str | None = None
    gives_advice: bool = False
    flags: Sequence[str] | None = None  # that describe the model and the data; None if a shell could not give them

    @property
    def scans(self) -> bool:
        return any(probe.tests_cues for probe in self.probes.values())


@as_keywords(without={"from_scratch"})
def audit(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    probes: Probes | None = None,
    shifts: Mapping[str, Data] | None = None,
    limit: int | None = None,
    require: Iterable[str] = (),
    threshold: float | None = None,
    finding: str | None = None,
    columns: Columns,
    computing: Computing,
    options: ModelOptions,
) -> AuditResult:
    """Measure `model` on `data` under each of `probes`, and on `shifts`. Keywords mirror the command's flags."""
    device, finding = pick_device(computing.device), convert(finding, str | None, "--finding")
    seed, limit = check_seed(convert(computing.seed, int | None, "--seed") or 0), convert(limit, int | None, "--limit")
    chosen, rules = open_probes(probes), parse_rules(require)
    sets = {MAIN: open_data(data, finding)} | open_shifts(shifts, finding)
    plan = AuditPlan(
        {name: images.limited(limit, seed) for name, images in sets.items()},
        chosen,
        device,
        seed,
        columns,
        rules,
        pick_precision(computing.precision or "auto", device, training=False),
        convert(computing.batch_size, int | None, "--batch-size"),
        limit,
        convert(threshold, float | None, "--threshold"),
        finding,
        gives_advice=finding is None,  # a multi-label model cannot be trained here
        flags=_flags([model, data, *(shifts or {}).values()], options, columns),
    )
    return run_audit(model, options, plan, out)


def open_shifts(shifts: Mapping[str, Data] | None, finding: str | None = None) -> dict[str, ImageSet]:
    errors.require(isinstance(shifts, Mapping | None), "shifts must map a name to its data, as in {'night': DATA}.")
    errors.require(all(isinstance(name, str) and name for name in shifts or {}), "Each shift needs a name.")
    return {name: open_data(data, finding) for name, data in (shifts or {}).items()}


def _flags(arguments: Sequence[object], options: ModelOptions, columns: Columns) -> list[str] | None:
    given = [*vars(options).items(), *(("group", name) for name in columns.groups), ("subject", columns.subject)]
    given = [(name, value) for name, value in given if value is not None and value is not False]
    if not all(isinstance(value, str | int | float | os.PathLike) for value in (*arguments, *dict(given).values())):
        return None
    return [word for name, value in given for word in ([f"--{name}"] if value is True else [f"--{name}", str(value)])]


def run_audit(model: Model, options: ModelOptions, plan: AuditPlan, out: PathLike | None) -> AuditResult:
    with claim(out, "audit") as output, borrowed(model), seeded(plan.seed, plan.device), true_float32():
        classifier = load_model(model, options, plan.device, plan.sets[MAIN].first_shape, plan.seed)
        require_head(classifier)
        classifier.require_precision(plan.precision)
        if output:
            output.expect(model=classifier.fingerprint(), **_request(plan))
        is_trainable = any(weight.requires_grad for weight in classifier.parameters())
        adapted = _adapted(classifier, plan)
        predictor = Predictor(adapted, plan.precision, plan.batch_size, plan.threshold)
        _, scope = planned(adapted, plan.sets, plan.columns)
        if plan.rules:
            check_rules(plan.rules, audit_outline(scope, plan))

        surveys: dict[str, Survey] = {}
        for name, images in plan.sets.items():
            probes, columns = (plan.probes, plan.columns) if name == MAIN else ({}, columns_in(images, plan.columns))
            surveys[name] = survey(predictor, images, probes, columns, plan.seed, name or "Auditing")
            predictor = replace(predictor, classifier=adopt_names(predictor.classifier, surveys[name].match))
        sets = {name: part.seen for name, part in surveys.items()}
        content = _content(adapted, surveys, plan)
        content["model"]["preprocessing"] = classifier.preprocess.describe()  # that of a wrapper has no mean or std
        content["request"] = {"advice": plan.gives_advice, "trainable": is_trainable, "flags": plan.flags}
        judged = content | {"scan": content["scan"] and without_untested(content["scan"])}
        content = as_json(content | {"rules": [rule.check(judged) for rule in plan.rules]})
        if output:
            output.expect(images=[fingerprint(seen.digests, seen.labels) for seen in sets.values()])
            _write(output.path, content, surveys)
        return AuditResult(content, output.path if output else None, sets, _text=audit_text)


def _request(plan: AuditPlan) -> Json:
    return {
        "data": {name: images.name for name, images in plan.sets.items()},
        "probes": list(plan.probes),
        "function": [digest for probe in plan.probes.values() if (digest := getattr(probe, "source_digest", None))],
        "group": plan.columns.groups,
        "subject": plan.columns.subject,
    } | {key: getattr(plan, key) for key in ("limit", "seed", "precision", "threshold", "finding")}


def _adapted(classifier: Classifier, plan: AuditPlan) -> Classifier:
    if plan.finding is None:
        require_single_label(classifier)
    else:
        classifier = classifier.for_finding(plan.finding)
    for probe in plan.probes.values():
        classifier = probe.adapt(classifier)
    return classifier


def audit_outline(scope: Scope, plan: AuditPlan) -> Json:
    counts = {"images": COUNT, "classes": COUNT, "subjects": COUNT}
    tree = outline(scope, plan.probes)
    shifts = {name: entry | counts for name, entry in tree["shifts"].items()}
    scan = cue_outline(plan.columns.groups) if plan.scans else None
    return tree | {"format": FORMATS["audit"], "data": counts, "shifts": shifts, "scan": scan}


def _describe_data(part: Survey) -> Json:
    seen = part.seen
    return {
        "source": part.reader.images.name,
        "images": len(seen),
        "skipped": part.reader.skipped,
        "classes": len(seen.classes),
        "matched_by": part.match.by,
        "subjects": None if seen.subject_names is None else int(seen.subjects.max()) + 1,
    }


def _content(classifier: Classifier, surveys: Mapping[str, Survey], plan: AuditPlan) -> Json:
    images = plan.sets[MAIN]
    main, sets = surveys[MAIN], {name: part.seen for name, part in surveys.items()}
    contents = {name: contents_of(seen) for name, seen in sets.items()}
    scope = Scope(classifier.preprocess.shape, classifier.history, contents, images.has_masks)
    figures = summarize(sets, scope, plan.probes)
    for name, entry in figures["shifts"].items():
        entry |= _describe_data(surveys[name])
    content = {
        "format": FORMATS["audit"],
        "version": __version__,
        "model": {
            "name": classifier.name,
            "classes": classifier.outputs,
            "history": asdict(classifier.history),
        },
        "data": _describe_data(main) | {"sparse": main.is_sparse, "gray": main.has_gray, "masks": scope.has_masks},
        "warnings": [],
        **figures,
        "scan": scan_cues(images, plan.columns, plan.seed, main.reader).to_json() if plan.scans else None,
        "samples": main.gallery.entries,
        **{key: getattr(plan, key) for key in ("threshold", "finding", "seed", "precision")},
        "device": plan.device.type,
    }
    doubts = dict.fromkeys(_doubts(classifier, sets, plan, content))
    given = [*classifier.warnings, *(warning for part in surveys.values() for warning in part.reader.warnings)]
    return content | {"warnings": [*map(warn, doubts), *given]}


def _doubts(classifier: Classifier, sets: Mapping[str, Observations], plan: AuditPlan, content: Json) -> Iterator[str]:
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
        yield from probe.doubts(spec, content)
    for name, seen in sets.items():
        if plan.columns.subject and seen.subject_names is None:
            yield f"The shift {name} has no column {plan.columns.subject!r}, so its intervals count images."


def _write(folder: Path, content: Json, surveys: Mapping[str, Survey]) -> None:
    write_predictions(folder / PREDICTIONS, {name: part.seen for name, part in surveys.items()})
    surveys[MAIN].gallery.write(folder)
    write_json(folder / "audit.json", content)
    write_audit_report(folder)
