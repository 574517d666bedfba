"""`train`: fit or fine-tune a model with a method."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import torch

from skindeep.core.errors import require, unknown
from skindeep.core.folders import Json, Output, PathLike, as_json, claim, read_result, write_file, write_json
from skindeep.core.hardware import pick_device, pick_precision, seeded
from skindeep.core.options import Columns, Config, ModelOptions, TrainingOptions, as_keywords
from skindeep.core.results import Result
from skindeep.core.specs import convert, read_toml
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import overlap_warning
from skindeep.learn.adaptation import adapt_head, assign_labels
from skindeep.learn.loop import CHECKPOINT, Loop
from skindeep.learn.methods import parse_method
from skindeep.learn.objective import parse_filters
from skindeep.learn.ranks import Ranks, joined
from skindeep.learn.settings import Settings, check_settings, resolve_settings
from skindeep.learn.store import Store
from skindeep.learn.trainer import Trainer
from skindeep.learn.validation import Watched
from skindeep.measure.probes.base import Alteration
from skindeep.measure.survey import match_to
from skindeep.models.classifier import Classifier
from skindeep.models.description import describe
from skindeep.models.load import WEIGHTS_FILE, Model, load_model
from skindeep.models.weights import load_weights, save_weights
from skindeep.report.train import train_text

_MODEL_KEYS = [key.name for key in fields(ModelOptions)]
_SETTINGS_KEYS = [key.name for key in fields(Settings)]


@dataclass(frozen=True, eq=False)
class TrainResult(Result):
    model: Classifier = field(repr=False)  # an nn.Module from floats in [0, 1] to logits
    _digests: list[int] = field(repr=False)  # of the training images


@dataclass(frozen=True)
class Plan:
    """A run as asked for, before any default is filled in."""

    model: Model
    data: Sequence[ImageSet]
    settings: Mapping[str, Any]
    options: ModelOptions = field(default_factory=ModelOptions)
    val: ImageSet | None = None
    test: ImageSet | None = None  # its accuracy is recorded, clean and under `test_probes`, and never acted on
    test_probes: dict[str, Alteration] = field(default_factory=dict)
    keep_head: bool = False
    augment_val: bool = False
    columns: Columns = field(default_factory=Columns)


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
    plan = Plan(model, [open_data(data)], settings, options, None if val is None else open_data(val), columns=columns)
    return run_plan(plan, out, pick_device(training.device))


def read_options(training: TrainingOptions, options: ModelOptions) -> tuple[Json, ModelOptions]:
    flags = {key: value for key, value in vars(training).items() if key in _SETTINGS_KEYS}
    return merge_config(training.config, flags | vars(options) | {"from_scratch": options.from_scratch or None})


def merge_config(config: Config | None, flags: Mapping[str, Any]) -> tuple[dict[str, Any], ModelOptions]:
    """Flags win over the file. Paths in the file count from its folder."""
    is_file = isinstance(config, str | os.PathLike)
    table = read_toml(Path(config).expanduser()) if isinstance(config, str | os.PathLike) else dict(config or {})
    values = {key.replace("-", "_"): value for key, value in table.items()}
    for key, value in values.items():
        if key not in _SETTINGS_KEYS + _MODEL_KEYS:
            raise unknown("key in the config:", key, _SETTINGS_KEYS + _MODEL_KEYS)
        if is_file and (key == "weights" or (key == "classes" and not isinstance(value, list))):
            values[key] = Path(str(config)).expanduser().parent / Path(convert(value, str, key)).expanduser()
    flags = {key: value for key, value in flags.items() if value is not None}
    if "steps" in flags or "epochs" in flags:
        values = {key: value for key, value in values.items() if key not in ("steps", "epochs")}
    values |= flags
    values["from_scratch"] = convert(values.get("from_scratch", False), bool, "from_scratch")
    options = ModelOptions(**{key: values.pop(key) for key in _MODEL_KEYS if key in values})
    checked = check_settings(values)
    parse_method(checked.method)
    parse_filters(checked.filters)
    return {key: getattr(checked, key) for key in values}, options


def run_plan(plan: Plan, out: PathLike | None, device: torch.device) -> TrainResult:
    with joined(device) as ranks, ExitStack() as stack:
        with ranks.together():
            output = stack.enter_context(claim(out if ranks.leads else None, "train"))
        return fit(plan, output, None if out is None else Path(out).expanduser(), device, ranks)


def prepare(plan: Plan, device: torch.device, ranks: Ranks) -> tuple[Loop, list[str]]:
    """Read the model and the data, up to the first step. Also returns the warnings."""
    asked = check_settings(plan.settings)
    recipe, precision = parse_method(asked.method), pick_precision(asked.precision, device, training=True)
    classifier = load_model(plan.model, plan.options, device, plan.data[0].first_shape, asked.seed, to_train=True)
    require(len({part.white for part in plan.data}) == 1, "All parts of the training data must have the same #max=.")
    store = Store(plan.data, classifier.preprocess, device)
    warnings = store.warnings
    if plan.keep_head:
        classifier = assign_labels(classifier, store)
    else:
        classifier, doubts = adapt_head(classifier, store, plan.options.classes is not None, asked.seed)
        warnings += doubts

    def watch(images: ImageSet | None, probes: dict[str, Alteration], augment: bool = False) -> Watched | None:
        if images is None:
            return None
        match_to(classifier, images, images.labels or [])
        watched = Store([images], classifier.preprocess, device)
        assign_labels(classifier, watched)
        warnings.extend(watched.warnings + overlap_warning(store.digests, watched.digests, images.name))
        return Watched(watched, probes, recipe if augment else None)

    val, test = watch(plan.val, {}, plan.augment_val), watch(plan.test, plan.test_probes)
    settings = resolve_settings(plan.settings, recipe, classifier, len(store))
    filtered = [probe.resembles for probe in parse_filters(settings.filters) if probe]
    classifier = classifier.replacing(history=classifier.history.adding(recipe.perturbs.union(*filtered)), trained=True)
    return Loop(Trainer(classifier, recipe, settings, store, precision, ranks), val=val, test=test), warnings


def fit(plan: Plan, output: Output | None, folder: Path | None, device: torch.device, ranks: Ranks) -> TrainResult:
    """Train into a folder that the leading process has claimed."""
    with seeded(0, device), torch.enable_grad():
        loop, warnings = prepare(plan, device, ranks)
        trainer, record = loop.trainer, _record(loop, warnings)
        data = {key: record[key] and record[key]["fingerprint"] for key in ("data", "val")}
        require(ranks.from_leader(data) == data, f"Process {ranks.rank} reads other images than process 0.")
        finished = None
        with ranks.together():
            if output:
                output.expect(
                    model=trainer.classifier.fingerprint(), settings=record["settings"], processes=ranks.world, **data
                )
                finished = _reopen(output.path, trainer.classifier)
        if finished := ranks.from_leader(finished):
            ranks.copy_from_leader(trainer.classifier.state_dict().values())
            return TrainResult(finished, folder, trainer.classifier.eval(), trainer.store.digests, _text=train_text)

        loop.folder = folder
        if output:
            loop.on_checkpoint = partial(write_json, output.path / "run.json", record)
        model = loop.run()
    kept = loop.best or loop.metrics[-1]
    record |= {"finished": True, "result": {key: kept.get(key) for key in ("step", "loss", "val_accuracy")}}
    with ranks.together():
        if output:
            for name, source in model.code.items():
                write_file(output.path / name, source)
            save_weights(model.network, output.path / WEIGHTS_FILE)
            loop.write_metrics(output.path)
            write_json(output.path / "run.json", record)
            (output.path / CHECKPOINT).unlink(missing_ok=True)
    return TrainResult(record, folder, model, trainer.store.digests, _text=train_text)


def _reopen(folder: Path, classifier: Classifier) -> dict[str, Any] | None:
    """If the run is finished, load its weights and return its record."""
    if not (folder / "run.json").exists() or not (stored := read_result(folder, "run"))["finished"]:
        return None
    load_weights(classifier.network, folder / WEIGHTS_FILE)
    (folder / CHECKPOINT).unlink(missing_ok=True)
    return stored


def _record(loop: Loop, warnings: list[str]) -> dict[str, Any]:
    trainer = loop.trainer
    record: dict[str, Any] = as_json(
        {
            **describe(trainer.classifier),
            "finished": False,
            "model": trainer.classifier.name,
            "architecture": trainer.classifier.architecture,
            "settings": asdict(trainer.settings),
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
            "warnings": warnings,
        }
    )
    return record
