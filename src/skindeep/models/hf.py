"""Models from transformers: a folder or a repository, an adapter for one, or a model in memory."""

import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from skindeep.core.errors import blame_input, import_extra, require
from skindeep.core.folders import Json
from skindeep.core.privacy import without_paths
from skindeep.models import zero_shot
from skindeep.models.adapters import adapter_config, merge_adapter
from skindeep.models.classifier import Loaded, Task
from skindeep.models.hubs import Sides
from skindeep.models.image_processors import preprocess_of
from skindeep.models.transformers_names import is_from_transformers, quiet

ClassNames = Callable[[], Sequence[str]]
_SAFE = {"trust_remote_code": False}
_TASKS: dict[str | None, Task] = {
    "single_label_classification": "single-label",
    "multi_label_classification": "multi-label",
}


def from_transformers(name: str, pretrained: bool, sides: Sides = (), names: ClassNames | None = None) -> Loaded:
    """Given `names`, an image-text model classifies by them. Otherwise it is a backbone without a head."""
    transformers = import_extra("transformers", "hf")
    name = os.path.expanduser(name)  # noqa: PTH111 (a Path would drop a leading ./)
    require(Path(name).is_dir() or not name.startswith((".", "/")), f"No such folder: {name}")
    with blame_input(f"Cannot load hf:{name} as an image classifier"), quiet(transformers):
        adapter = adapter_config(name)

        def place_of(file: str) -> str:
            is_own = not adapter or transformers.utils.has_file(name, file)
            return name if is_own else adapter.base_model_name_or_path

        config = transformers.AutoConfig.from_pretrained(place_of("config.json"), **_SAFE)
        source = "local-dir" if Path(name).is_dir() else "hf-hub"
        require(config.model_type != "timm_wrapper", f"hf:{name} is a timm model. Write timm:{source}:{name}")
        if sides:
            config.image_size = sides[0] if sides[0] == sides[1] else list(sides)
        has_head = any(kind.endswith("Classification") for kind in config.architectures or ())
        if pretrained and adapter:
            loaded = _adapted(name, adapter, config, place_of("config.json") == name)
        elif pretrained and names and config.model_type in zero_shot.MODEL_TYPES and not has_head:
            classes, (model, missing) = list(names()), _pretrained(transformers.AutoModel, name, config)
            require(not missing, f"hf:{name} lacks some weights of its image or text tower.")
            network = zero_shot.classifier_for(
                model, transformers.AutoTokenizer.from_pretrained(name, **_SAFE), classes
            )
            loaded = Loaded(network, _architecture("zero-shot", config), classes=classes, task="single-label")
        elif pretrained:
            network, missing = _pretrained(transformers.AutoModelForImageClassification, name, config)
            loaded = _labelled(Loaded(network, _architecture("hf", config), headless=bool(missing)), config)
        else:
            loaded = _labelled(from_architecture(_architecture("hf", config)), config)
        return _with_processor(loaded, place_of("preprocessor_config.json"))


def from_architecture(architecture: Json) -> Loaded:
    transformers = import_extra("transformers", "hf")
    config = transformers.AutoConfig.for_model(**deepcopy(architecture["config"]))
    # The config names the precision of the checkpoint that the run started from.
    settings = {"dtype": torch.float32, **_SAFE}
    if architecture["kind"] == "zero-shot":
        return Loaded(zero_shot.ZeroShot(transformers.AutoModel.from_config(config, **settings)), architecture)
    return Loaded(transformers.AutoModelForImageClassification.from_config(config, **settings), architecture)


def with_own_config(loaded: Loaded, needs_processor: bool) -> Loaded:
    """A transformers model in memory brings its class names, and the image processor of the place that it came from."""
    model: Any = getattr(loaded.network, "_orig_mod", loaded.network)  # torch.compile's wrapper
    model = model.module if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel) else model
    model = model.get_base_model() if hasattr(model, "peft_config") and hasattr(model, "get_base_model") else model
    if not is_from_transformers(model):
        return loaded
    if needs_processor and model.name_or_path:
        with blame_input(f"Cannot load the image processor of {model.name_or_path}. Give mean= and std="):
            loaded = _with_processor(loaded, model.name_or_path)
    return _labelled(loaded, model.config)


def _pretrained(auto: Any, name: str, config: Any, **settings: bool) -> tuple[Any, set[str]]:
    """The model, and the names of its weights that the file did not supply."""
    model, info = auto.from_pretrained(
        name, config=deepcopy(config), dtype=torch.float32, output_loading_info=True, **settings, **_SAFE
    )
    missing = {*info["missing_keys"], *(key for key, *_ in info["mismatched_keys"])}
    return model, {key for key in missing if not key.endswith("num_batches_tracked")}


def _adapted(name: str, adapter: Any, config: Any, has_config: bool) -> Loaded:
    auto = sys.modules["transformers"].AutoModelForImageClassification
    network, missing = _pretrained(auto, adapter.base_model_name_or_path, config, ignore_mismatched_sizes=True)
    network, replaced = merge_adapter(network, name, adapter)
    loaded = Loaded(network, _architecture("hf", config), headless=bool(missing - replaced))
    # The base model's class names are not those of a head that the adapter brings.
    has_new_head = any(weight.ndim == 2 for key, weight in network.named_parameters() if key in replaced)
    return _labelled(loaded, config) if has_config or not has_new_head else loaded


def _architecture(kind: str, config: Any) -> Json:
    def shortened(part: Json) -> Json:
        return {key: without_paths(value) if key == "_name_or_path" else value for key, value in part.items()}

    settings = json.loads(config.to_json_string(use_diff=False), object_hook=shortened)
    return {"kind": kind, "config": {key: value for key, value in settings.items() if key[0] != "_"}}


def _labelled(loaded: Loaded, config: Any) -> Loaded:
    names = {str(index): str(name) for index, name in config.id2label.items()}
    classes = [names.get(str(index), f"LABEL_{index}") for index in range(len(names))]
    if len(classes) > 1 and not all(re.fullmatch(r"LABEL_\d+", name) for name in classes):
        loaded.classes = classes
    loaded.task = _TASKS.get(getattr(config, "problem_type", None))
    return loaded


def _with_processor(loaded: Loaded, name: str) -> Loaded:
    if Path(name).is_dir() and not any(Path(name).glob("*processor_config.json")):
        loaded.unknown_normalization = (
            f"{name} has no preprocessor_config.json, so the model's normalization is unknown. "
            "Save its image processor there with save_pretrained, or give --mean and --std, and --size."
        )
    else:
        processor = sys.modules["transformers"].AutoImageProcessor.from_pretrained(name, **_SAFE)
        loaded.preprocess = preprocess_of(processor, name)
    return loaded
