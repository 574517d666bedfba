"""Every form of MODEL, with the flags that complete it, as a `Classifier`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from skindeep.core.errors import InputError, blame_input, require, unknown
from skindeep.core.folders import PathLike, read_result
from skindeep.core.hardware import seeded
from skindeep.core.options import ModelOptions, Size
from skindeep.core.preprocess import Preprocess
from skindeep.core.specs import convert
from skindeep.models import architectures, hubs
from skindeep.models.class_names import read_classes
from skindeep.models.classifier import Classifier, History, Loaded
from skindeep.models.description import describe, restore
from skindeep.models.exported import Frozen, from_onnx, from_pt2
from skindeep.models.layers import input_channels
from skindeep.models.user_code import from_file
from skindeep.models.weights import load_weights

Model = PathLike | nn.Module
WEIGHTS_FILE = "model.safetensors"
_HUBS = {"timm": hubs.from_timm, "torchvision": hubs.from_torchvision, "hf": hubs.from_transformers}
_FORMS = ("timm:NAME", "torchvision:NAME", "hf:NAME", "FILE.py:FACTORY", "FILE.onnx", "FILE.pt2", "a run folder")


def load_model(
    model: Model,
    options: ModelOptions,
    device: torch.device,
    data_shape: Callable[[], tuple[int, ...]],
    seed: int = 0,
    to_train: bool = False,
) -> Classifier:
    """`data_shape` is asked only about what neither the model nor the options say."""
    require(not (options.weights and options.from_scratch), "Give either --weights or --from-scratch, not both.")
    with seeded(seed):
        if isinstance(model, nn.Module):
            name, loaded = _from_module(deepcopy(model) if to_train or options.weights else model)
        else:
            require(
                isinstance(model, str | os.PathLike),
                f"model must be a MODEL string or an nn.Module, not {type(model)}.",
            )
            name = os.fspath(model)
            loaded = _from_name(name, not (options.weights or options.from_scratch), device)
        require(
            not isinstance(loaded.network, Frozen) or not (to_train or options.weights),
            f"{name} is an export, which can neither be trained nor take --weights. Pass the model that it came from.",
        )
        require(
            not (loaded.architecture.get("normalizes") and (options.mean is not None or options.std is not None)),
            f"{name} normalizes its input itself. Drop --mean and --std, or they would apply on top of that.",
        )
        if options.from_scratch:
            require(
                loaded.architecture["kind"] in _HUBS or not loaded.trained, f"--from-scratch does not apply to {name}."
            )
            loaded.history, loaded.trained, loaded.headless = History(complete=True), False, False
        if options.weights:
            if load_weights(loaded.network, Path(options.weights).expanduser()):
                loaded.classes = None
            loaded.history, loaded.trained, loaded.headless = History(), True, False

    classifier = _first_that_runs(name, loaded, _preprocessings(loaded, options, data_shape), device)
    if options.classes is not None:
        classifier.classes = read_classes(options.classes)
        require(
            to_train or len(classifier.classes) == classifier.outputs,
            f"--classes lists {len(classifier.classes)} names, but the model has {classifier.outputs} outputs. "
            "Give one name per line, in the order of the outputs, and nothing else.",
        )
    elif classifier.classes is not None and len(classifier.classes) != classifier.outputs:
        classifier.classes = None
    return classifier


def _first_that_runs(name: str, loaded: Loaded, choices: Iterable[Preprocess], device: torch.device) -> Classifier:
    failures = []
    for preprocess in choices:
        classifier = Classifier(name, loaded, preprocess)
        try:
            classifier.settle(device)
        except InputError as error:
            failures.append(error)
        else:
            return classifier
    raise failures[0]


def require_head(classifier: Classifier) -> None:
    require(
        not classifier.headless,
        f"{classifier.name} has no trained classification head, so its answers are random. "
        "Give it one with `skindeep train`.",
    )


def require_single_label(classifier: Classifier) -> None:
    require(
        not classifier.multi_label,
        f"{classifier.name} is a multi-label model: each output answers a question of its own. "
        "Audit one of them with --finding NAME.",
    )


def _from_module(module: nn.Module) -> tuple[str, Loaded]:
    if isinstance(module, Classifier):
        return module.name, restore(Loaded(module.network, module.architecture, code=module.code), describe(module))
    return type(module).__name__, Loaded(module, {"kind": "module", "name": type(module).__name__}, trained=False)


def _from_name(name: str, pretrained: bool, device: torch.device) -> Loaded:
    scheme, _, rest = name.partition(":")
    path = Path(name).expanduser()
    if scheme in _HUBS and rest:
        return _HUBS[scheme](rest, pretrained)
    if loaded := architectures.built_in(name):
        require(
            not (path / "run.json").exists(), f"{name} is also a run folder here. Write ./{name} for it, or rename it."
        )
        return loaded
    if path.is_dir():
        return _from_run(path)
    if file := re.fullmatch(r"(.+\.py):(\w+)", name):
        return from_file(Path(file[1]).expanduser(), file[2])
    if path.suffix.lower() in (".onnx", ".pt2"):
        require(path.is_file(), f"No such file: {path}")
        return (from_onnx if path.suffix.lower() == ".onnx" else from_pt2)(path, device)
    require(path.suffix != ".py", f"Name the function that builds the model: {name}:FACTORY")
    require(not path.is_file(), f"{name} is not a model. For weights, name the architecture and add --weights {name}")
    raise unknown("model", name, [*architectures.NAMES, *_FORMS])


def _from_run(folder: Path) -> Loaded:
    require(
        not (folder / "config.json").is_file() or (folder / "run.json").is_file(),
        f"For a transformers folder, write hf:{folder}",
    )
    run = read_result(folder, "run")
    require(run.get("finished"), f"The run in {folder} is unfinished. Repeat its command to resume it.")
    with blame_input(f"Cannot open the run in {folder}"):
        loaded = _rebuild(run["architecture"], folder)
        load_weights(loaded.network, folder / WEIGHTS_FILE)
        return restore(loaded, run)


def _rebuild(architecture: dict[str, Any], folder: Path) -> Loaded:
    kind = architecture["kind"]
    if kind == "file":
        return from_file(folder / Path(architecture["file"]).name, architecture["factory"])
    if kind == "hf":
        return hubs.from_transformers_config(architecture["config"])
    if kind == "timm":
        return hubs.from_timm_architecture(architecture)
    if kind == "torchvision":
        return hubs.from_torchvision(architecture["name"], False)
    if kind == "built-in" and (loaded := architectures.built_in(architecture["name"])):
        return loaded
    raise InputError(
        f"The run in {folder} was trained from a Python module, whose code it does not hold. "
        f"Pass that module, or FILE.py:FACTORY, with --weights {folder / WEIGHTS_FILE}"
    )


def _preprocessings(
    loaded: Loaded, options: ModelOptions, data_shape: Callable[[], tuple[int, ...]]
) -> Iterator[Preprocess]:
    """One, or where the model does not say how many channels it takes, the likeliest first."""
    changes: dict[str, Any] = {}
    for key, values in (("mean", options.mean), ("std", options.std)):
        if values is not None:
            items = (
                values.split(",")
                if isinstance(values, str)
                else torch.as_tensor(values, dtype=torch.float64).flatten().tolist()
            )
            changes[key] = convert(items, tuple[float, ...], f"--{key}")
    if options.size is not None:
        changes |= {"size": parse_size(options.size), "resize": (), "interpolation": "bilinear", "native": False}
    elif loaded.preprocess is None or not loaded.preprocess.size:
        changes |= {"size": data_shape()[1:], "native": True}
    if loaded.preprocess is not None:
        yield replace(loaded.preprocess, **changes)
    elif (stated := max(len(changes.get(key, ())) for key in ("mean", "std"))) > 1:
        yield Preprocess(channels=stated, **changes)
    else:
        likeliest = input_channels(loaded.network) or data_shape()[0]
        yield from (Preprocess(channels=channels, **changes) for channels in dict.fromkeys([likeliest, 3, 1]))


def parse_size(size: Size) -> tuple[int, ...]:
    sides = convert(re.split("[xX×]", size) if isinstance(size, str) else size, tuple[int, ...], "--size (N or HxW)")
    return tuple(sides * 2 if len(sides) == 1 else sides)
