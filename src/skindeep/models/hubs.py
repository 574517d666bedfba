"""Models from timm and torchvision, with the preprocessing and class names that they carry."""

import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

from skindeep.core.errors import blame_input, require, unknown
from skindeep.core.folders import Json, as_json
from skindeep.core.imagenet import synsets
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import Loaded

# Each function takes `sides`: build for this height and width, where the shapes of the weights depend on them.
Sides = tuple[int, ...]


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
    headless = headless or (not classes and _ends_in_a_projection(card, network.num_classes))
    return Loaded(network, architecture, preprocess, list(classes) if classes else None, headless=headless)


def _ends_in_a_projection(card: Json, width: int) -> bool:
    """timm stores the last layer of an image-text model's tower as a head, and only the name and width tell."""
    is_tower = re.search("clip|_pe_core_", f"{card.get('architecture')}.{card.get('tag')}")
    return bool(is_tower) and width in range(384, 1281, 128)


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
