"""Models from timm, torchvision and transformers, with the preprocessing and class names that they carry."""

import json
import os
import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch

from skindeep.core.errors import blame_input, import_extra, require, unknown
from skindeep.core.folders import Json, as_json
from skindeep.core.imagenet import synsets
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import Loaded, Task
from skindeep.models.image_processors import preprocess_of
from skindeep.models.transformers_names import quiet

# Each function takes `sides`: build for this height and width, where the shapes of the weights depend on them.
Sides = tuple[int, ...]
_TASKS: dict[str | None, Task] = {
    "single_label_classification": "single-label",
    "multi_label_classification": "multi-label",
}


def from_timm(name: str, pretrained: bool, sides: Sides = ()) -> Loaded:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config

    if ":" not in name and not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    with blame_input(f"Cannot load timm:{name}. If it has no published weights, add --from-scratch"):
        sized: Json = {"img_size": sides[0] if sides[0] == sides[1] else list(sides)} if sides else {}
        network, architecture = timm.create_model(name, pretrained=pretrained, **sized), _timm_architecture(name)
    if sized:
        architecture["arguments"] = architecture.get("arguments", {}) | sized
    card, config = network.pretrained_cfg, resolve_model_data_config(network)
    headless = _ensure_timm_head(network)

    channels, *size = config["input_size"]
    channels = max(channels, len(config["mean"]))  # a gray model's card may keep three means; a trial settles it
    scaled = tuple(int(side / config["crop_pct"]) for side in size)
    require(
        config["crop_mode"] == "squash" or (config["crop_mode"] == "center" and size[0] == size[1]),
        f"timm:{name} pads its images or crops them oblong, which skindeep cannot. Use a FILE.py:FACTORY with --size.",
    )
    resize = scaled if config["crop_mode"] == "squash" else scaled[:1]
    preprocess = Preprocess(
        tuple(size), channels, tuple(config["mean"]), tuple(config["std"]), resize, config["interpolation"]
    )

    classes = card.get("label_names")
    if isinstance(classes, Mapping):  # from index to name, perhaps with gaps
        names = {str(index): label for index, label in classes.items()}
        classes = [names.get(str(index), f"output {index}") for index in range(network.num_classes)]
    if classes is None and (subset := infer_imagenet_subset(network)):
        is_1k = subset == "imagenet-1k"
        classes = synsets().values() if is_1k else ImageNetInfo(subset).label_names()
    return Loaded(network, architecture, preprocess, list(classes) if classes else None, headless=headless)


def _timm_architecture(name: str) -> Json:
    """For a hub repository or a folder, this holds its settings too, so that a run opens without it."""
    from timm.models import _hub, parse_model_name

    source, place = parse_model_name(name)
    if source is None:
        return {"kind": "timm", "name": name}
    read = _hub.load_model_config_from_hf if source == "hf-hub" else _hub.load_model_config_from_path
    card, name, arguments = read(place)
    card = {key: card[key] for key in ("num_classes", "input_size", "fixed_input_size") if key in card}
    return {"kind": "timm", "name": name, "arguments": as_json({"pretrained_cfg": card, **arguments})}


def _ensure_timm_head(network: Any) -> bool:
    headless: bool = network.num_classes == 0
    if headless:
        network.reset_classifier(2)
    return headless


def from_timm_architecture(architecture: Json) -> Loaded:
    import timm

    network = timm.create_model(architecture["name"], **architecture.get("arguments", {}))
    _ensure_timm_head(network)
    return Loaded(network, architecture)


def from_torchvision(name: str, pretrained: bool, sides: Sides = ()) -> Loaded:
    from torchvision import models

    if name not in models.list_models(models):
        raise unknown("torchvision model", name, models.list_models(models))
    weights = models.get_model_weights(name)["DEFAULT"]
    # Their pretrained forms switch these on, so a rebuilt network must too.
    options: dict[str, object] = (
        {"transform_input": True, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    )
    options |= {"aux_logits": False} if name == "googlenet" else {}
    recipe = weights.transforms()
    if name.startswith("vit_"):  # without weights it would be built for 224 pixels, whatever its recipe says
        options["image_size"] = (sides or recipe.crop_size)[0]
    elif name.startswith("maxvit_") and sides:
        options["input_size"] = sides
    with blame_input(f"Cannot load torchvision:{name}"), redirect_stdout(sys.stderr):
        network = models.get_model(name, weights=weights if pretrained else None, **options)
    preprocess = Preprocess(
        (recipe.crop_size[0],) * 2,
        3,
        tuple(recipe.mean),
        tuple(recipe.std),
        tuple(recipe.resize_size),
        recipe.interpolation.value,
    )
    return Loaded(network, {"kind": "torchvision", "name": name}, preprocess, list(weights.meta["categories"]))


def from_transformers(name: str, pretrained: bool, sides: Sides = ()) -> Loaded:
    transformers = import_extra("transformers", "hf")
    auto, safe = transformers.AutoModelForImageClassification, {"trust_remote_code": False}
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would drop a leading ./)
    require(Path(name).is_dir() or not name.startswith((".", "/")), f"No such folder: {name}")
    with blame_input(f"Cannot load hf:{name} as an image classifier"), quiet(transformers):
        config, missing = transformers.AutoConfig.from_pretrained(name, **safe), []
        source = "local-dir" if Path(name).is_dir() else "hf-hub"
        require(config.model_type != "timm_wrapper", f"hf:{name} is a timm model. Write timm:{source}:{name}")
        if sides:
            config.image_size = sides[0] if sides[0] == sides[1] else list(sides)
        if pretrained:
            network, info = auto.from_pretrained(
                name, config=deepcopy(config), dtype=torch.float32, output_loading_info=True, **safe
            )
            missing = [key for key in info["missing_keys"] if not key.endswith("num_batches_tracked")]
        else:
            network = auto.from_config(deepcopy(config), dtype=torch.float32, **safe)
        is_bare_folder = Path(name).is_dir() and not any(Path(name).glob("*processor_config.json"))
        processor = None if is_bare_folder else transformers.AutoImageProcessor.from_pretrained(name, **safe)
        preprocess = None if processor is None else preprocess_of(processor, name)
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    named = len(names) > 1 and not all(re.fullmatch(r"LABEL_\d+", label) for label in names)
    stored = {key: value for key, value in json.loads(config.to_json_string(use_diff=False)).items() if key[0] != "_"}
    task = _TASKS.get(getattr(config, "problem_type", None))
    return Loaded(
        network,
        {"kind": "hf", "config": stored},
        preprocess,
        names if named else None,
        headless=bool(missing),
        task=task,
    )


def from_transformers_config(stored: Json) -> Loaded:
    transformers = import_extra("transformers", "hf")
    config = transformers.AutoConfig.for_model(**deepcopy(stored))
    # The config names the precision of the checkpoint that the run started from.
    network = transformers.AutoModelForImageClassification.from_config(config, dtype=torch.float32)
    return Loaded(network, {"kind": "hf", "config": stored})
