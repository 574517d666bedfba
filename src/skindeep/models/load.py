"""Every form of MODEL, with the flags that complete it, as a `Classifier`."""

import os
import re
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import nn

from skindeep.core.errors import InputError, blame_input, require, some, unknown
from skindeep.core.folders import PathLike
from skindeep.core.hardware import seeded
from skindeep.core.imagenet import is_imagenet
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions
from skindeep.core.preprocess import Preprocess
from skindeep.core.privacy import without_paths
from skindeep.models import architectures, hf, hubs
from skindeep.models.class_names import read_classes
from skindeep.models.classifier import Classifier, History, Loaded, settled
from skindeep.models.description import describe, restore
from skindeep.models.downloads import hub_or_cache
from skindeep.models.exported import from_onnx, from_pt2
from skindeep.models.preprocessing import DataShape, parse_size, preprocessings
from skindeep.models.runs import WEIGHTS_FILE, from_run, with_run_beside
from skindeep.models.scratch import reinitialize
from skindeep.models.user_code import from_file
from skindeep.models.weights import load_weights, split_source
from skindeep.models.zero_shot import require_words

__all__ = ["WEIGHTS_FILE", "Model", "load_model", "parse_size", "require_head", "require_single_label"]

Model = PathLike | nn.Module
_HUBS = ("timm", "torchvision", "hf")
_FORMS = ("timm:NAME", "torchvision:NAME", "hf:NAME", "FILE.py:FACTORY", "FILE.onnx", "FILE.pt2", "a run folder")


@dataclass(frozen=True)
class _Request:
    options: ModelOptions
    device: torch.device
    to_train: bool
    data_classes: hf.ClassNames | None

    @property
    def keeps_weights(self) -> bool:
        return not (self.options.weights or self.options.from_scratch)

    @property
    def gives_normalization(self) -> bool:
        return self.options.mean is not None or self.options.std is not None

    def zero_shot_names(self) -> list[str]:
        if self.options.classes is not None:
            return read_classes(self.options.classes)
        require_words(labels := list(self.data_classes()) if self.data_classes else [])
        return labels


def load_model(
    model: Model,
    options: ModelOptions,
    device: torch.device,
    data_shape: DataShape,
    seed: int = 0,
    to_train: bool = False,
    data_classes: hf.ClassNames | None = None,
) -> Classifier:
    """The data is asked only about what neither the model nor the options say.

    CLIP and SigLIP classify zero-shot, except that `to_train` without `data_classes` makes them backbones.
    """
    require(not (options.weights and options.from_scratch), "Give either --weights or --from-scratch, not both.")
    require(
        isinstance(model, str | os.PathLike | nn.Module),
        f"model must be a MODEL string or an nn.Module, not {type(model)}.",
    )
    request = _Request(options, device, to_train, data_classes)
    with seeded(seed, device), hub_or_cache() if _is_on_the_hub(model, request) else nullcontext():
        if isinstance(model, nn.Module):
            return _complete(*_from_module(model, request), request, data_shape)
        name = os.fspath(model)
        loaded = _from_name(name, request)
        try:
            return _complete(name, loaded, request, data_shape)
        except InputError:
            # The shapes of a vision transformer's weights depend on its input size.
            resized = None
            if options.size is not None and name.partition(":")[0] in _HUBS:
                with suppress(InputError):
                    resized = _from_hub(name, request, parse_size(options.size))
            if resized is None:
                raise
        return _complete(name, resized, request, data_shape)


def _is_on_the_hub(model: Model, request: _Request) -> bool:
    scheme, _, rest = model.partition(":") if isinstance(model, str) else ("", "", "")
    if scheme == "timm":
        return rest.startswith(("hf-hub:", "hf_hub:")) or (":" not in rest and request.keeps_weights)
    return scheme == "hf" and not rest.startswith((".", "/", "~")) and not Path(rest).is_dir()


def require_head(classifier: Classifier) -> None:
    require(
        not classifier.headless,
        f"{classifier.name} has no trained classification head, so its answers are random. "
        "Give it one with `skindeep train`.",
    )


def require_single_label(classifier: Classifier) -> None:
    advice = "audit one of them with --finding NAME"
    if classifier.classes:
        advice += f" ({some(classifier.classes, 4)})"
    behavior = classifier.behavior
    require(
        not classifier.multi_label,
        f"{classifier.name} is a multi-label model: each output answers a question of its own. "
        f"Such a model cannot be trained here, but you can {advice}."
        + (
            " If each image has just one class, return the logits without their sigmoid." * behavior.gives_probabilities
        ),
    )
    if classifier.task is None and behavior.gives_probabilities and behavior.width > 1:
        warn(
            f"The outputs of {classifier.name} lie in [0, 1] but do not sum to 1, and the highest is taken as its "
            f"answer. If each answers a question of its own, {advice}."
        )


def _complete(name: str, loaded: Loaded, request: _Request, data_shape: DataShape) -> Classifier:
    options, loaded = request.options, _with_options(name, loaded, request)
    if loaded.network.training:
        loaded.left_in_eval |= {key for key, layer in loaded.network.named_modules() if not layer.training}
    classifier = _first_that_runs(without_paths(name), loaded, request, data_shape)
    if classifier.classes is None or len(classifier.classes) == classifier.outputs:
        return classifier
    if options.classes is None:
        return classifier.replacing(classes=None)
    require(
        request.to_train,
        f"--classes lists {len(classifier.classes)} names, but the model has {classifier.outputs} outputs. "
        "Give one name per line, in the order of the outputs, and nothing else.",
    )
    return classifier


def _with_options(name: str, loaded: Loaded, request: _Request) -> Loaded:
    options = request.options
    if loaded.preprocess is None and loaded.architecture["kind"] in ("module", "file"):
        loaded = hf.with_own_config(loaded, not (request.gives_normalization or options.from_scratch))
    require(
        not loaded.is_export or (request.keeps_weights and not request.to_train),
        f"{name} is an export, which can neither be trained nor take --weights. Pass the model that it came from.",
    )
    require(
        not (loaded.architecture.get("normalizes") and request.gives_normalization),
        f"{name} normalizes its input itself. Drop --mean and --std, or they would apply on top of that.",
    )
    require(
        not (loaded.architecture.get("takes_bytes") and request.gives_normalization),
        f"{name} takes bytes from 0 to 255, and gets them. Drop --mean and --std.",
    )
    require(
        not (loaded.architecture.get("normalizes") and options.bgr),
        f"{name} takes red first, and reverses the channels itself if its model needs that. Drop --bgr.",
    )
    if options.from_scratch:
        loaded = replace(loaded, history=History(complete=True), trained=False, headless=False, task=None)
        loaded.training_hashes = loaded.training_subjects = None
        loaded.preprocess = loaded.preprocess and replace(loaded.preprocess, levels=None)
        if frozen := [key for key, weight in loaded.network.named_parameters() if not weight.requires_grad]:
            loaded.warnings += (warn(f"From scratch, frozen weights stay untrained: {some(frozen, 4)}."),)
    elif options.weights:
        loading = load_weights(loaded.network, options.weights)
        loaded = replace(
            loaded,
            classes=None if loading.resized_head else loaded.classes,
            history=History(),
            trained=True,
            headless=False,
            task=loaded.task if loaded.task == "multi-label" else None,
            warnings=loaded.warnings + loading.warnings,
        )
        loaded = with_run_beside(loaded, split_source(options.weights)[0])
    elif loaded.task is None and is_imagenet(loaded.classes or []):
        loaded.task = "single-label"
    if loaded.unknown_normalization:
        require(request.gives_normalization or options.from_scratch, loaded.unknown_normalization)
    if options.classes is not None:
        loaded.classes = read_classes(options.classes)
    if options.output is not None:
        loaded.output = str(options.output)
    return loaded


def _first_that_runs(name: str, loaded: Loaded, request: _Request, data_shape: DataShape) -> Classifier:
    failures, options = [], request.options
    for preprocess in preprocessings(loaded, options, data_shape):
        try:
            classifier = settled(
                name, loaded, preprocess, loaded.device or request.device, _advice(preprocess, options)
            )
        except InputError as error:
            failures.append(error)
            continue
        is_averaged = loaded.preprocess and len(loaded.preprocess.mean) > preprocess.channels
        if is_averaged and (options.mean is None or options.std is None):
            warning = warn(
                f"{name} takes one channel here, so it gets the average of its usual mean and std. "
                "If it was trained with others, give --mean and --std."
            )
            return classifier.replacing(warnings=(*classifier.warnings, warning))
        return classifier
    raise failures[0]


def _advice(preprocess: Preprocess, options: ModelOptions) -> str:
    if options.size is not None:
        return "Check --size"
    if preprocess.native:
        return "That is the size of the images themselves, since the model states none. Give --size to resize them"
    return "That is the size that the model states. If it takes another, give --size"


def _from_module(module: nn.Module, request: _Request) -> tuple[str, Loaded]:
    if request.to_train or not request.keeps_weights:
        with blame_input("Cannot copy the model, so that yours stays as it is"):
            module = deepcopy(module)
    if request.options.from_scratch:
        reinitialize(module)
    if isinstance(module, Classifier):
        loaded = Loaded(module.network, module.architecture, code=module.code, left_in_eval=module.left_in_eval)
        loaded.training_hashes, loaded.training_subjects = module.training_hashes, module.training_subjects
        return module.name, restore(loaded, describe(module))
    name = type(module).__name__
    return name, Loaded(module, {"kind": "module", "name": name})


def _from_hub(name: str, request: _Request, sides: hubs.Sides = ()) -> Loaded:
    scheme, _, rest = name.partition(":")
    if scheme == "hf":
        is_backbone = request.to_train and request.data_classes is None
        return hf.from_transformers(
            rest, request.keeps_weights, sides, None if is_backbone else request.zero_shot_names
        )
    return (hubs.from_timm if scheme == "timm" else hubs.from_torchvision)(rest, request.keeps_weights, sides)


def _from_name(name: str, request: _Request) -> Loaded:
    scheme, _, rest = name.partition(":")
    path, options = Path(name).expanduser(), request.options
    if scheme in _HUBS and rest:
        return _from_hub(name, request)
    if loaded := architectures.built_in(name):
        require(
            not (path / "run.json").exists(), f"{name} is also a run folder here. Write ./{name} for it, or rename it."
        )
        return loaded
    if path.is_dir():
        return from_run(path, options.from_scratch)
    if file := re.fullmatch(r"(.+\.py):(\w+)", name):
        return from_file(
            Path(file[1]).expanduser(), file[2], request.to_train and not options.weights, options.from_scratch
        )
    if path.suffix.lower() in (".onnx", ".pt2"):
        require(path.is_file(), f"No such file: {path}")
        return (from_pt2 if path.suffix.lower() == ".pt2" else from_onnx)(path, request.device)
    require(path.suffix != ".py", f"Name the function that builds the model: {name}:FACTORY")
    require(not path.is_file(), f"{name} is not a model. For weights, name the architecture and add --weights {name}")
    raise unknown("model", name, [*architectures.NAMES, *_FORMS])
