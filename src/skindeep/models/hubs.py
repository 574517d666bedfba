"""Models from timm, torchvision and transformers, with the preprocessing and class names that they carry."""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from skindeep.core.errors import blame_input, import_extra, require, unknown
from skindeep.core.folders import as_json
from skindeep.core.imagenet import synsets
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import Loaded


def from_timm(name: str, pretrained: bool) -> Loaded:
    import timm
    from timm.data import ImageNetInfo, infer_imagenet_subset, resolve_model_data_config

    if ":" not in name and not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    with blame_input(f"Cannot load timm:{name}. If it has no published weights, add --from-scratch"):
        network, architecture = timm.create_model(name, pretrained=pretrained), _timm_architecture(name)
    card, config = network.pretrained_cfg, resolve_model_data_config(network)
    headless = _ensure_timm_head(network)

    channels, *size = config["input_size"]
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
    if classes is None and (subset := infer_imagenet_subset(network)):
        is_1k = subset == "imagenet-1k"
        classes = synsets().values() if is_1k else ImageNetInfo(subset).label_names()
    return Loaded(network, architecture, preprocess, list(classes) if classes else None, headless=headless)


def _timm_architecture(name: str) -> dict[str, Any]:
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


def from_timm_architecture(architecture: dict[str, Any]) -> Loaded:
    import timm

    network = timm.create_model(architecture["name"], **architecture.get("arguments", {}))
    _ensure_timm_head(network)
    return Loaded(network, architecture)


def from_torchvision(name: str, pretrained: bool) -> Loaded:
    from torchvision import models

    if name not in models.list_models(models):
        raise unknown("torchvision model", name, models.list_models(models))
    weights = models.get_model_weights(name)["DEFAULT"]
    # Their pretrained forms switch these on, so a rebuilt network must too.
    options = {"transform_input": True, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    options |= {"aux_logits": False} if name == "googlenet" else {}
    with blame_input(f"Cannot load torchvision:{name}"), redirect_stdout(sys.stderr):
        network = models.get_model(name, weights=weights if pretrained else None, **options)
    recipe = weights.transforms()
    preprocess = Preprocess(
        (recipe.crop_size[0],) * 2,
        3,
        tuple(recipe.mean),
        tuple(recipe.std),
        tuple(recipe.resize_size),
        recipe.interpolation.value,
    )
    return Loaded(network, {"kind": "torchvision", "name": name}, preprocess, list(weights.meta["categories"]))


@contextmanager
def _quiet(transformers: ModuleType) -> Iterator[None]:
    """Its table of missing and unused weights would bury our own message about them."""
    before = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(before)


def from_transformers(name: str, pretrained: bool) -> Loaded:
    transformers = import_extra("transformers", "hf")
    auto, safe = transformers.AutoModelForImageClassification, {"trust_remote_code": False}
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would drop a leading ./)
    require(Path(name).is_dir() or not name.startswith((".", "/")), f"No such folder: {name}")
    with blame_input(f"Cannot load hf:{name} as an image classifier"), _quiet(transformers):
        config, missing = transformers.AutoConfig.from_pretrained(name, **safe), []
        source = "local-dir" if Path(name).is_dir() else "hf-hub"
        require(config.model_type != "timm_wrapper", f"hf:{name} is a timm model. Write timm:{source}:{name}")
        if pretrained:
            network, info = auto.from_pretrained(name, output_loading_info=True, **safe)
            missing = [key for key in info["missing_keys"] if not key.endswith("num_batches_tracked")]
        else:
            network = auto.from_config(config, **safe)
        is_bare_folder = Path(name).is_dir() and not any(Path(name).glob("*processor_config.json"))
        processor = None if is_bare_folder else transformers.AutoImageProcessor.from_pretrained(name, **safe)
        preprocess = None if processor is None else _describe(processor, name)
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    named = len(names) > 1 and not all(re.fullmatch(r"LABEL_\d+", label) for label in names)
    stored = {key: value for key, value in json.loads(config.to_json_string(use_diff=False)).items() if key[0] != "_"}
    return Loaded(
        network, {"kind": "hf", "config": stored}, preprocess, names if named else None, headless=bool(missing)
    )


def from_transformers_config(stored: dict[str, Any]) -> Loaded:
    transformers = import_extra("transformers", "hf")
    network = transformers.AutoModelForImageClassification.from_config(transformers.AutoConfig.for_model(**stored))
    return Loaded(network, {"kind": "hf", "config": stored})


def _describe(processor: Any, name: str) -> Preprocess:
    """An image processor's steps as our own, checked against the processor on a test picture."""
    settings = processor.to_dict()
    given = dict(processor.size)
    sides = ("shortest_edge",) if given.get("shortest_edge") else ("height", "width")
    resize = tuple(given[side] for side in sides)
    size = (resize * 2)[:2]
    if settings.get("crop_pct"):
        resize = (int(size[0] / settings["crop_pct"]),) if size[0] < 384 else ()
    elif settings.get("do_center_crop"):
        size = (dict(processor.crop_size)["height"], dict(processor.crop_size)["width"])
    unit = 255 * (settings["rescale_factor"] if settings.get("do_rescale") else 1)
    mean, std = (settings["image_mean"], settings["image_std"]) if settings.get("do_normalize") else (0, 1)
    mean, std = (tuple(round(float(value) / unit, 12) for value in np.atleast_1d(values)) for values in (mean, std))
    channels = 1 if settings.get("do_normalize") and len(mean) == 1 else 3
    interpolation: Any = Image.Resampling(int(settings["resample"])).name.lower()
    preprocess = Preprocess(size, channels, mean, std, resize, interpolation, "down")

    rows, columns = np.mgrid[: size[0] * 2, : size[1] * 3]
    waves = np.stack([np.sin(rows / 17), np.sin(columns / 23), np.sin((rows + columns) / 31)], 2)
    picture = Image.fromarray((127 + 120 * waves).astype(np.uint8)).convert("RGB" if channels == 3 else "L")
    theirs = processor(picture, return_tensors="pt")["pixel_values"][0].permute(1, 2, 0).numpy()
    ours = np.atleast_3d(np.asarray(preprocess.fit(picture))) / 255
    require(
        theirs.shape == ours.shape and np.abs(theirs * std + mean - ours).mean() < 0.01,
        f"The image processor of hf:{name} does more than resize, crop, rescale and normalize. "
        "Wrap the model and those steps in a FILE.py:FACTORY.",
    )
    return preprocess
