"""`train`: fit or fine-tune a model with a method."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from skindeep.core.errors import require, unknown
from skindeep.core.folders import Json, Output, PathLike, as_json, claim, read_result, write_file, write_json
from skindeep.core.hardware import autocast, pick_device, pick_precision, seeded, true_float32
from skindeep.core.messages import warn
from skindeep.core.options import Columns, Config, ModelOptions, TrainingOptions, as_keywords
from skindeep.core.results import Result
from skindeep.core.specs import convert, numbers, read_toml
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data, open_unlabelled
from skindeep.data.reader import overlap_warning, shared_subjects_warning
from skindeep.learn.adaptation import adapt_head, assign_labels
from skindeep.learn.cells import cells_of
from skindeep.learn.grouping import cell_warnings, check_columns, has_columns, subjects_of
from skindeep.learn.guides import open_guides, unlabelled_warning
from skindeep.learn.head import has_plain_head
from skindeep.learn.loop import CHECKPOINT, Loop
from skindeep.learn.methods import parse_method
from skindeep.learn.objective import parse_filters
from skindeep.learn.ranks import Ranks, joined
from skindeep.learn.settings import UNTRAINED_RATE, Settings, check_settings, is_careful, rate_reason, resolve_settings
from skindeep.learn.store import Store
from skindeep.learn.trainer import Trainer
from skindeep.learn.validation import EvaluationSet
from skindeep.measure.probes.alteration import Alteration
from skindeep.measure.survey import match_to
from skindeep.models.classifier import Classifier
from skindeep.models.description import describe
from skindeep.models.load import WEIGHTS_FILE, Model, load_model
from skindeep.models.weights import load_weights, save_weights
from skindeep.report.train import rate_text, train_text

_MODEL_KEYS = [key.name for key in fields(ModelOptions)]
_SETTINGS_KEYS = [key.name for key in fields(Settings)]


@dataclass(frozen=True, eq=False)
class TrainResult(Result):
    model: Classifier = field(repr=False)  # an nn.Module from floats in [0, 1] to logits
    _digests: list[int] = field(repr=False)  # of the training images
    _subjects: np.ndarray | None = field(repr=False, default=None)  # of the same, with --subject
    _unlabelled: Sequence[int] = field(repr=False, default=())  # digests too


@dataclass(frozen=True)
class Plan:
    """A run as asked for, before any default is filled in."""

    model: Model
    data: Sequence[ImageSet]
    settings: Mapping[str, object]
    options: ModelOptions = field(default_factory=ModelOptions)
    val: ImageSet | None = None
    test: ImageSet | None = None  # its accuracy is recorded, clean and under `test_probes`, and never acted on
    test_probes: dict[str, Alteration] = field(default_factory=dict)
    keep_head: bool = False
    augment_val: bool = False
    columns: Columns = field(default_factory=Columns)
    warnings: Sequence[str] = ()  # given already, and to be recorded
    unlabelled: ImageSet | None = None
    teacher: Model | None = None
    as_published: bool = False  # the digits network delivers its last weights


@as_keywords()
def train(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    training: TrainingOptions,
    options: ModelOptions,
    columns: Columns,
) -> TrainResult:
    """Train a copy of `model` on `data`; the result holds it as `.model`. Keywords mirror the command's flags."""
    settings, options = read_options(training, options)
    images, held_out = open_data(data), None if val is None else open_data(val)
    warnings = check_columns(columns, parse_method(check_settings(settings).method), images, held_out)
    plan = Plan(model, [images], settings, options, held_out, columns=columns, warnings=warnings)
    return run_plan(with_guides(plan, training), out, pick_device(training.device))


def with_guides(plan: Plan, training: TrainingOptions) -> Plan:
    unlabelled = None if training.unlabelled is None else open_unlabelled(training.unlabelled)
    return replace(plan, unlabelled=unlabelled, teacher=training.teacher)


def read_options(training: TrainingOptions, options: ModelOptions) -> tuple[Json, ModelOptions]:
    flags = {key: value for key, value in vars(training).items() if key in _SETTINGS_KEYS}
    return merge_config(training.config, flags | vars(options) | {"from_scratch": options.from_scratch or None})


def merge_config(config: Config | None, flags: Mapping[str, object]) -> tuple[Json, ModelOptions]:
    """Flags win over the file. Paths in the file count from its folder."""
    is_file = isinstance(config, str | os.PathLike)
    require(is_file or isinstance(config, Mapping | None), f"config takes a TOML file or a dict, found {config!r}.")
    table = read_toml(Path(config).expanduser()) if isinstance(config, str | os.PathLike) else dict(config or {})
    values: Json = {convert(key, str, "a key of the config").replace("-", "_"): value for key, value in table.items()}
    require(len(values) == len(table), "The config gives a key twice, once with - and once with _. Keep one.")
    for key, value in values.items():
        if key not in _SETTINGS_KEYS + _MODEL_KEYS:
            raise unknown("key in the config:", key, _SETTINGS_KEYS + _MODEL_KEYS)
        if is_file and (key == "weights" or (key == "classes" and not isinstance(value, list))):
            values[key] = Path(str(config)).expanduser().parent / Path(convert(value, str, key)).expanduser()
    flags = {key: value for key, value in flags.items() if value is not None}
    if "steps" in flags or "epochs" in flags:
        values = {key: value for key, value in values.items() if key not in ("steps", "epochs")}
    values |= flags
    options = _model_options({key: values.pop(key) for key in _MODEL_KEYS if key in values})
    checked = check_settings(values)
    parse_method(checked.method)
    parse_filters(checked.filters)
    return {key: getattr(checked, key) for key in values}, options


def _model_options(values: Json) -> ModelOptions:
    for key, kind in (("from_scratch", bool), ("bgr", bool), ("resize", int), ("output", str)):
        if values.get(key) is not None:
            values[key] = convert(values[key], kind, key)
    # These stay as they were written, since a study names its runs by them.
    for key in ("mean", "std"):
        if values.get(key) is not None:
            numbers(values[key], key)
    weights = values.get("weights")
    require(isinstance(weights, str | os.PathLike | None), f"Expected a path for weights, found {weights!r}.")
    require(not isinstance(values.get("classes"), Real | Mapping), "classes takes a list of names, or a file of them.")
    return ModelOptions(**values)


def run_plan(plan: Plan, out: PathLike | None, device: torch.device) -> TrainResult:
    with joined(device) as ranks, ExitStack() as stack:
        with ranks.together():
            output = stack.enter_context(claim(out if ranks.leads else None, "train"))
        return fit(plan, output, None if out is None else Path(out).expanduser(), device, ranks)


class Prepared(NamedTuple):
    loop: Loop
    warnings: list[str]
    rate_reason: str


def prepare(plan: Plan, device: torch.device, ranks: Ranks) -> Prepared:
    """Read the model and the data, up to the first step."""
    asked = check_settings(plan.settings)
    recipe, precision = parse_method(asked.method), pick_precision(asked.precision, device, training=True)
    classifier = load_model(plan.model, plan.options, device, plan.data[0].first_shape, asked.seed, to_train=True)
    require(len({part.white for part in plan.data}) == 1, "All parts of the training data must have the same #max=.")
    recipe = recipe.careful() if is_careful(plan.settings, recipe, classifier) else recipe
    require(
        not recipe.needs_masks or all(part.has_masks for part in plan.data),
        f"{asked.method} swaps backgrounds, so it needs masks. Add #mask=COLUMN or #mask=FOLDER to DATA.",
    )
    guides = open_guides(plan.unlabelled, plan.teacher, classifier, plan.data[0], asked)
    require(
        not (guides and (recipe.needs_groups or recipe.first_round)),
        "--unlabelled and --teacher do not go with gud, m-ada or group-dro.",
    )
    store = Store(plan.data, classifier.preprocess, device, recipe.needs_masks)
    warnings = [*plan.warnings, *store.warnings, *(guides.unlabelled.warnings if guides.unlabelled else ())]
    if plan.keep_head:
        classifier = assign_labels(classifier, store)
    else:
        classifier, doubts = adapt_head(classifier, store, plan.options.classes is not None, asked.seed)
        warnings += doubts

    def read(images: ImageSet) -> Store:
        match_to(classifier, images, images.labels or [])
        held_out = Store([images], classifier.preprocess, device)
        assign_labels(classifier, held_out)
        warnings.extend(held_out.warnings + overlap_warning(store.digests, held_out.digests, images.name))
        warnings.extend(unlabelled_warning(guides.digests, held_out.digests, images.name))
        if (trained := subjects_of(store, plan.columns.subject)) is not None:
            tested = held_out.readers[0].subjects(str(plan.columns.subject))
            warnings.extend(shared_subjects_warning(trained, tested, images.name))
        return held_out

    groups, val = plan.columns.groups, None
    if plan.val is not None:
        held_out, known = read(plan.val), groups if has_columns(plan.val, groups) else ()
        by_cell = cells_of(held_out, known) if known or recipe.samples_evenly else None
        val = EvaluationSet(held_out, through=recipe if plan.augment_val else None, cells=by_cell)
    test = None if plan.test is None else EvaluationSet(read(plan.test), plan.test_probes)
    cells = cells_of(store, groups if recipe.samples_evenly else ())
    warnings += cell_warnings(cells, val.cells if val else None)

    settings = resolve_settings(plan.settings, recipe, classifier, len(store), plan.as_published)
    if settings.fit_head and not has_plain_head(classifier):
        warnings.append(
            warn("The model's scores are not those of one trainable last layer, so no head is fitted first.")
        )
        settings = replace(settings, fit_head=None)
    reason = rate_reason(plan.settings, recipe, classifier)
    if recipe.first_round and recipe.first_round >= settings.length:
        warnings.append(warn(f"The run ends before {asked.method} makes any image. Lower every=, or train for longer."))
    filtered = [probe.resembles for probe in parse_filters(settings.filters) if probe]
    classifier = classifier.replacing(history=classifier.history.adding(recipe.perturbs.union(*filtered)), trained=True)
    trainer = Trainer(classifier, recipe, settings, store, cells, precision, ranks, guides)
    return Prepared(Loop(trainer, val=val, test=test), warnings, reason)


def fit(plan: Plan, output: Output | None, folder: Path | None, device: torch.device, ranks: Ranks) -> TrainResult:
    """Train into a folder that the leading process has claimed."""
    with seeded(0, device), torch.enable_grad(), true_float32(), autocast(device, "fp32"):
        with ranks.together():
            earlier = read_result(output.path, "run") if output and (output.path / "run.json").exists() else None
        earlier = ranks.from_leader(earlier)
        keeps_rate = earlier is not None and "lr" not in plan.settings and _took_own_code_as_untrained(earlier)
        if keeps_rate:
            plan = replace(plan, settings={**plan.settings, "lr": UNTRAINED_RATE})
        if keeps_recipe := earlier is not None and predates_careful(earlier):
            plan = replace(plan, settings={"careful": False, **plan.settings})
        if earlier and not earlier["settings"]["average"]:  # begun before that was a default
            plan = replace(plan, as_published=True)
        prepared = prepare(plan, device, ranks)
        loop, record = prepared.loop, _record(prepared, plan.columns)
        if keeps_rate:
            del record["lr_reason"]
        if keeps_recipe and not record["settings"]["careful"]:
            del record["settings"]["careful"]
        trainer, subjects = loop.trainer, subjects_of(loop.trainer.store, plan.columns.subject)
        seen = trainer.store.digests, subjects, trainer.guides.digests
        data = {key: record[key] and record[key]["fingerprint"] for key in ("data", "val")}
        read = [data, record["unlabelled"] and record["unlabelled"]["fingerprint"]]
        require(ranks.from_leader(read) == read, f"Process {ranks.rank} reads other images than process 0.")
        finished = earlier if earlier and earlier["finished"] else None
        with ranks.together():
            if output:
                # Among the settings, so that they also differ from those of a folder that names neither.
                settings = record["settings"] | {
                    "group": _grouping(loop, plan.columns),
                    "subject": plan.columns.subject,
                    "masks": record["data"].get("masks"),
                    **{key: record[key] and record[key]["fingerprint"] for key in ("unlabelled", "teacher")},
                }
                output.expect(model=trainer.classifier.fingerprint(), settings=settings, processes=ranks.world, **data)
                if finished:
                    load_weights(trainer.classifier.network, output.path / WEIGHTS_FILE)
                    (output.path / CHECKPOINT).unlink(missing_ok=True)
        if finished:
            ranks.copy_from_leader(v for v in trainer.classifier.state_dict().values() if isinstance(v, torch.Tensor))
            model = trainer.released(trainer.classifier.eval())
            return TrainResult(finished, folder, model, *seen, _text=train_text)

        is_bare = isinstance(plan.model, torch.nn.Module) and not isinstance(plan.model, Classifier)
        if is_bare and "lr" not in plan.settings and ranks.leads:
            # Nothing in a module says whether it is trained, so the caller should see the guess at once.
            print(rate_text(record), "To choose, give lr=, or from_scratch=True.", file=sys.stderr)
        loop.folder = folder
        if output:
            loop.on_checkpoint = partial(write_json, output.path / "run.json", record)
        model = loop.run()
    kept = loop.best or loop.metrics[-1]
    result = {key: kept.get(key) for key in ("step", "loss", "val_accuracy")}
    record |= {"finished": True, "result": result | {key: kept.get(key) for key in kept if key.startswith("val_")}}
    with ranks.together():
        if output:
            for name, source in model.code.items():
                write_file(output.path / name, source)
            save_weights(model.network, output.path / WEIGHTS_FILE)
            loop.write_metrics(output.path)
            write_json(output.path / "run.json", record)
            (output.path / CHECKPOINT).unlink(missing_ok=True)
    return TrainResult(record, folder, model, *seen, _text=train_text)


def predates_careful(run: Json) -> bool:
    """Such a run keeps the recipe that it began with, so that the same call still resumes it."""
    return "careful" not in run["settings"]


def _took_own_code_as_untrained(run: Json) -> bool:
    """The first release did. Its runs keep their rate, so that the same call still resumes them."""
    is_own = run["architecture"]["kind"] in ("module", "file")
    return is_own and "lr_reason" not in run and run["settings"]["lr"] == UNTRAINED_RATE


def _grouping(loop: Loop, columns: Columns) -> list[str] | None:
    used = (loop.trainer.cells, loop.val.cells if loop.val else None)
    return [*columns.groups, *(cells.fingerprint() for cells in used if cells)] if columns.groups else None


def _record(prepared: Prepared, columns: Columns) -> Json:
    loop, trainer = prepared.loop, prepared.loop.trainer
    record: Json = as_json(
        {
            **describe(trainer.classifier),
            "finished": False,
            "model": trainer.classifier.name,
            "architecture": trainer.classifier.architecture,
            "settings": asdict(trainer.settings),
            "lr_reason": prepared.rate_reason,
            "groups": columns.groups,
            "subject": columns.subject,
            "frozen_batch_norms": len(trainer.frozen),
            "seed": trainer.settings.seed,
            "views": trainer.objective.recipe.views.count,
            "device": torch.cuda.get_device_name(trainer.device)
            if trainer.device.type == "cuda"
            else trainer.device.type,
            "precision": trainer.objective.precision,
            "processes": trainer.ranks.world,
            "versions": {"skindeep": __version__, "torch": torch.__version__},
            "data": trainer.store.describe(),
            "val": loop.val.store.describe() if loop.val else None,
            **trainer.guides.describe(),
            "warnings": prepared.warnings,
        }
    )
    return record
