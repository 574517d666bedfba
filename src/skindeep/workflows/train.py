"""`train`: fit or fine-tune a model with a method."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from functools import partial
from numbers import Real
from pathlib import Path

import torch

from skindeep.core.errors import require, some, unknown
from skindeep.core.folders import Json, Output, PathLike, claim, write_json
from skindeep.core.hardware import autocast, pick_device, seeded, true_float32
from skindeep.core.options import Classes, Columns, Config, ModelOptions, Numbers, Size, TrainingOptions, bundle
from skindeep.core.results import Result
from skindeep.core.specs import convert, numbers, read_toml
from skindeep.data.imageset import Data, open_data, open_unlabelled
from skindeep.learn.groups import check_columns
from skindeep.learn.loop import CHECKPOINT, Loop
from skindeep.learn.methods import parse_method
from skindeep.learn.objective import parse_filters
from skindeep.learn.plan import Plan, prepare
from skindeep.learn.ranks import Ranks, joined
from skindeep.learn.record import RunRecord, read_run, settings_of
from skindeep.learn.settings import Settings, check_settings
from skindeep.models.classifier import Classifier
from skindeep.models.load import WEIGHTS_FILE, Model
from skindeep.models.runs import save_run
from skindeep.models.teacher import TURNED_OFF, named_teacher
from skindeep.models.weights import load_weights
from skindeep.report.train import log_rows, rate_text, train_text

__all__ = ["Plan", "TrainResult", "fit", "merge_config", "prepare", "read_options", "run_plan", "train"]

_MODEL_KEYS = [key.name for key in fields(ModelOptions)]
_SETTINGS_KEYS = [key.name for key in fields(Settings)]


@dataclass(frozen=True, eq=False)
class TrainResult(Result):
    model: Classifier = field(repr=False)  # an nn.Module from floats in [0, 1] to logits


def train(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    method: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    lr: float | None = None,
    config: Config | None = None,
    unlabelled: Data | None = None,
    teacher: Model | None = None,
    groups: Sequence[str] = (),
    subject: str | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    weights: PathLike | None = None,
    from_scratch: bool = False,
    classes: Classes | None = None,
    size: Size | None = None,
    resize: int | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    bgr: bool | None = None,
    output: str | None = None,
) -> TrainResult:
    """Train a copy of a model. The result holds it as `.model`, and the same call resumes a stopped run.

    Args:
        model: a MODEL string, such as "timm:resnet18.a1_in1k" or a run folder, or an `nn.Module`.
        data: the training images: a DATA string, a DataFrame, a Dataset or a DataLoader.
        out: the run's folder. Without one, nothing is written.
        val: images that choose which weights to keep. Those that were seen in training are left out.
        method: a SPEC, such as "skindeep", "head" or "randconv+balanced". The default is "randconv".
        steps: the length of the run.
        epochs: the length in passes over `data`, in place of `steps`. The default is 10.
        lr: the learning rate. The default depends on whether the model is trained.
        config: a TOML file or a dict with further settings. Keywords win over it.
        unlabelled: images from where the model will work. It learns from them through pseudo-labels.
        teacher: a trained MODEL whose features guide the run.
        groups: columns, such as the site, for even sampling and for choosing the weights by the worst group.
        subject: the column of the patient or the like. Training subjects are left out of `val`.
        seed: decides all randomness. The default is 0.
        device: such as "cpu" or "cuda:1". The default is the fastest at hand.
        batch_size: the images in a step, over all processes. The default is 32.
        precision: "auto", "fp32", "bf16" or "fp16".
        weights: a checkpoint to start from.
        from_scratch: start from random weights.
        classes: the names of the outputs, as a list or a file.
        size: the side, or the height and width, of the model's input.
        resize: scale the shorter side to this, and then crop the center to `size`.
        mean: what is subtracted from each channel of pixels in [0, 1].
        std: what each channel is then divided by.
        bgr: the model takes blue first.
        output: which of several outputs holds the scores.

    Example:
        >>> import skindeep, torch
        >>> images = torch.rand(40, 1, 8, 8, generator=torch.Generator().manual_seed(0)) / 2
        >>> images[:20, :, :4] += 0.5
        >>> images[20:, :, 4:] += 0.5
        >>> data = list(zip(images, [0] * 20 + [1] * 20))
        >>> network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
        >>> model = skindeep.train(network, data, method="erm", steps=30, lr=0.05).model
        >>> model(images[[0, -1]]).argmax(1).tolist()
        [0, 1]
    """
    training, columns = bundle(TrainingOptions, locals()), bundle(Columns, locals())
    settings, options = read_options(training, bundle(ModelOptions, locals()))
    images, held_out = open_data(data, options=options), None if val is None else open_data(val, options=options)
    warnings = check_columns(columns, parse_method(check_settings(settings).method), images, held_out)
    plan = Plan(model, [images], settings, options, held_out, columns=columns, warnings=warnings)
    others = None if unlabelled is None else open_unlabelled(unlabelled, options=options)
    if teacher is not None and named_teacher(teacher) is None:
        plan, teacher = replace(plan, finder=TURNED_OFF), None
    return run_plan(replace(plan, unlabelled=others, teacher=teacher), out, pick_device(device))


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


def fit(plan: Plan, output: Output | None, folder: Path | None, device: torch.device, ranks: Ranks) -> TrainResult:
    """Train into a folder that the leading process has claimed."""
    with seeded(0, device), torch.enable_grad(), true_float32(), autocast(device, "fp32"):
        with ranks.together():
            earlier = read_run(output.path) if output else None
        earlier = ranks.from_leader(earlier)
        loop, record = prepare(plan, device, ranks, earlier)
        read = [part and part["fingerprint"] for part in (record["data"], record["val"], record["unlabelled"])]
        require(ranks.from_leader(read) == read, f"Process {ranks.rank} reads other images than process 0.")
        with ranks.together():
            if output:
                _expect(output, loop, record, plan.columns, earlier)
        if earlier and earlier["finished"]:
            record, model = earlier, _reopened(loop, output)
        else:
            is_bare = isinstance(plan.model, torch.nn.Module) and not isinstance(plan.model, Classifier)
            if is_bare and "lr" not in plan.settings and ranks.leads and not loop.trainer.objective.recipe.head_only:
                # Nothing in a module says whether it is trained, so the caller should see the guess at once.
                print(rate_text(record), "To choose, give lr=, or from_scratch=True.", file=sys.stderr)
            loop.folder = folder
            if output:
                loop.on_checkpoint = partial(write_json, output.path / "run.json", record)
            model = loop.run()
            model = plan.finish(model) if plan.finish else model
            record = record | {"finished": True, "result": loop.outcome()}
            with ranks.together():
                if output:
                    save_run(model, output.path)
                    loop.write_metrics(output.path)
                    write_json(output.path / "run.json", record)
    if output:
        (output.path / CHECKPOINT).unlink(missing_ok=True)
    return TrainResult(
        dict(record), folder, model, _text=partial(train_text, dict(record)), _rows=partial(log_rows, loop.metrics)
    )


def _expect(output: Output, loop: Loop, record: RunRecord, columns: Columns, earlier: RunRecord | None) -> None:
    """Refuse a folder that holds another run."""
    trainer = loop.trainer
    cells = (trainer.objective.cells, loop.val and loop.val.cells)
    data, val, unlabelled, site, teacher = (
        part and part["fingerprint"]
        for part in (record["data"], record["val"], record["unlabelled"], record["site"], record["teacher"])
    )
    # Under this key, one that the folder lacks counts as null.
    settings = {
        "group": [*columns.groups, *(one.fingerprint for one in cells if one)] if columns.groups else None,
        "subject": columns.subject,
        "masks": record["data"].get("masks"),
        "unlabelled": unlabelled,
        "site": site,
        "teacher": teacher,
    }
    began = settings_of(earlier) if earlier else trainer.settings
    changed = [key for key in _SETTINGS_KEYS if getattr(began, key) != getattr(trainer.settings, key)]
    require(
        not changed,
        f"{output.path} already holds results made with another {some(changed)}. "
        "Nothing was overwritten: choose another --out.",
    )
    model = trainer.classifier.fingerprint()
    output.expect(model=model, settings=settings, processes=trainer.ranks.world, data=data, val=val)


def _reopened(loop: Loop, output: Output | None) -> Classifier:
    """The finished run's model. Only the leading process has its folder."""
    classifier, ranks = loop.trainer.classifier, loop.trainer.ranks
    with ranks.together():
        if output:
            load_weights(classifier.network, output.path / WEIGHTS_FILE)
            loop.read_metrics(output.path)
    ranks.copy_from_leader(value for value in classifier.state_dict().values() if isinstance(value, torch.Tensor))
    return loop.trainer.released(classifier.eval())
