"""`audit`: measure a model under probes and shifts."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skindeep.core import errors
from skindeep.core.folders import FORMATS, PathLike, as_json, claim, write_json
from skindeep.core.hardware import check_seed, pick_device, pick_precision, seeded, true_float32
from skindeep.core.messages import warn
from skindeep.core.options import Computing, ModelOptions, as_keywords
from skindeep.core.results import Result
from skindeep.core.rules import Rule, check_rules, parse_rules
from skindeep.core.specs import convert
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import fingerprint
from skindeep.measure.inference import Predictor
from skindeep.measure.observations import CLEAN, MAIN, Answers, Predictions, write_predictions
from skindeep.measure.probes import parse_probes
from skindeep.measure.probes.base import Filter, Probe
from skindeep.measure.probes.shape_bias import ShapeBias
from skindeep.measure.probes.sweep import Sweep
from skindeep.measure.summary import near_chance, summarize
from skindeep.measure.survey import Survey, adopt_names, match_to, survey
from skindeep.models.classifier import Classifier, borrowed
from skindeep.models.load import Model, load_model, require_head
from skindeep.report.audit import audit_text, write_audit_report

PREDICTIONS = "predictions.parquet"


@dataclass(frozen=True, eq=False)
class AuditResult(Result):
    _sets: dict[str, Predictions] = field(repr=False)


@as_keywords(without={"from_scratch"})
def audit(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    probes: Iterable[str] | None = None,
    shifts: Mapping[str, Data] | None = None,
    limit: int | None = None,
    require: Iterable[str] = (),
    computing: Computing,
    options: ModelOptions,
) -> AuditResult:
    """Measure `model` on `data` under each of `probes`, and on `shifts`. Keywords mirror the command's flags."""
    seed, batch_size, precision = computing.seed or 0, computing.batch_size, computing.precision or "auto"
    chosen, rules, target = parse_probes(probes), parse_rules(require), pick_device(computing.device)
    precision = pick_precision(precision, target, training=False)
    seed = check_seed(convert(seed, int, "--seed"))
    limit, batch_size = convert(limit, int | None, "--limit"), convert(batch_size, int | None, "--batch-size")
    with claim(out, "audit") as output, borrowed(model), seeded(seed, target), true_float32():
        sets = {
            name: images.limited(limit, seed)
            for name, images in ({MAIN: open_data(data)} | open_shifts(shifts)).items()
        }
        classifier = load_model(model, options, target, sets[MAIN].first_shape, seed)
        require_head(classifier)
        if output:
            sources = {name: images.name for name, images in sets.items()}
            output.expect(
                model=classifier.fingerprint(),
                data=sources,
                probes=list(chosen),
                limit=limit,
                seed=seed,
                precision=precision,
            )
        for probe in chosen.values():
            classifier = probe.adapt(classifier)
        # On a copy, so that names borrowed from the data do not pass for the model's own in `matched_by`.
        check_before_work(classifier, sets, chosen, rules)

        predictor, surveys = Predictor(classifier, precision, batch_size), {}
        for name, images in sets.items():
            surveys[name] = survey(predictor, images, chosen if name == MAIN else {}, seed, name or "Auditing")
        classifier = predictor.classifier
        predictions = {name: part.predictions for name, part in surveys.items()}
        content = _content(classifier, surveys, chosen) | {"seed": seed, "device": target.type, "precision": precision}
        content = as_json(content | {"rules": [rule.check(content) for rule in rules]})
        if output:
            output.expect(images=[fingerprint(part.digests, part.labels) for part in predictions.values()])
            _write(output.path, content, predictions, surveys[MAIN], _class_names(classifier))
        return AuditResult(content, output.path if output else None, predictions, _text=audit_text)


def open_shifts(shifts: Mapping[str, Data] | None) -> dict[str, ImageSet]:
    errors.require(isinstance(shifts, Mapping | None), "shifts must map a name to its data, as in {'night': DATA}.")
    errors.require(all(isinstance(name, str) and name for name in shifts or {}), "Each shift needs a name.")
    return {name: open_data(data) for name, data in (shifts or {}).items()}


def check_before_work(
    classifier: Classifier, sets: Mapping[str, ImageSet], probes: Mapping[str, Probe], rules: list[Rule]
) -> Classifier:
    """Match all known labels, and try each rule on the summary of a made-up audit with the same keys."""
    mock = {}
    for name, images in sets.items():
        known = images.labels
        match = match_to(classifier, images, known or [])
        classifier = adopt_names(classifier, match)
        labels = (
            [str(label) for label in match.outputs]
            if known
            else [*_class_names(classifier), *(images.source.order or ())]
        )
        rows = np.arange(len(labels))
        mock[name] = Predictions([], rows, labels, rows, {CLEAN: Answers(rows, rows)})
    if rules:
        outline = summarize(mock, probes, classifier.preprocess.shape, classifier.history)
        counts = {"images": 0, "classes": 0}
        shifts = {name: entry | counts for name, entry in outline["shifts"].items()}
        check_rules(rules, outline | {"format": FORMATS["audit"], "data": counts, "shifts": shifts})
    return classifier


def _class_names(classifier: Classifier) -> list[str]:
    return classifier.classes or [str(index) for index in range(classifier.outputs)]


def _describe_data(part: Survey) -> dict[str, Any]:
    return {
        "source": part.reader.images.name,
        "images": len(part.reader.rows),
        "skipped": part.reader.skipped,
        "classes": len(set(part.match.outputs.values())),
        "matched_by": part.match.by,
    }


def _content(classifier: Classifier, surveys: dict[str, Survey], probes: Mapping[str, Probe]) -> dict[str, Any]:
    main = surveys[MAIN]
    figures = summarize(
        {name: part.predictions for name, part in surveys.items()},
        probes,
        classifier.preprocess.shape,
        classifier.history,
    )
    for name, entry in figures["shifts"].items():
        entry |= _describe_data(surveys[name])
    warnings = [
        *map(warn, _doubts(classifier, main, probes, figures)),
        *(w for part in surveys.values() for w in part.reader.warnings),
    ]
    return {
        "format": FORMATS["audit"],
        "version": __version__,
        "model": {
            "name": classifier.name,
            "classes": classifier.outputs,
            "preprocessing": asdict(classifier.preprocess),
            "history": asdict(classifier.history),
        },
        "data": _describe_data(main) | {"sparse": main.sparse},
        "warnings": warnings,
        **figures,
        "samples": main.gallery.describe(_class_names(classifier)),
    }


def _doubts(
    classifier: Classifier, main: Survey, probes: Mapping[str, Probe], figures: dict[str, Any]
) -> Iterable[str]:
    # On cue-conflict images, a sound model that follows texture seldom names the shape.
    in_conflict = any(isinstance(probe, ShapeBias) for probe in probes.values())
    if not in_conflict and near_chance(main.predictions, classifier.outputs):
        yield (
            f"Clean accuracy is {figures['clean']['accuracy']:.1%}, near chance, so the other figures mean little. "
            "Check the labels and their order (--classes), the preprocessing (--size, --mean, --std) and the weights."
        )
    if not classifier.independent:
        yield (
            "The model's answer for an image is random or depends on the rest of the batch. "
            "Was it exported in training mode?"
        )
    if main.sparse and any(isinstance(probe, Filter | Sweep) for probe in probes.values()):
        yield "These images are sparse, like MNIST. Fourier filters destroy content there, so a drop is weak evidence."
    if figures["reliance"] and figures["reliance"]["color"]["pull"] is None:
        yield "Reliance was not measured: it needs two classes, and two images of one class, among the sampled images."


def _write(
    folder: Path, content: dict[str, Any], sets: dict[str, Predictions], main: Survey, classes: list[str]
) -> None:
    write_predictions(folder / PREDICTIONS, sets, classes)
    main.gallery.write(folder)
    write_json(folder / "audit.json", content)
    write_audit_report(folder)
