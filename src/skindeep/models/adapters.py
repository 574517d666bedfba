"""A LoRA adapter from peft, merged into the transformers model that it was trained on."""

from pathlib import Path
from typing import Any

from torch import nn

from skindeep.core.errors import blame_input, import_extra, require, some
from skindeep.models.transformers_names import modern_name
from skindeep.models.weights import fit_ends

_PREFIX = "base_model.model."
_MERGE = "Merge it where it was trained, and pass that folder: model.merge_and_unload().save_pretrained(FOLDER)"


def adapter_config(name: str) -> Any:
    """None if `name` is no adapter, or holds its base model too."""
    is_whole = any(Path(name, file).is_file() for file in ("model.safetensors", "pytorch_model.bin"))
    if is_whole or import_extra("transformers.utils", "hf").find_adapter_config_file(name) is None:
        return None
    config = import_extra("peft", "hf").PeftConfig.from_pretrained(name)
    require(config.peft_type == "LORA", f"hf:{name} is an adapter, but not LoRA. {_MERGE}")
    base = config.base_model_name_or_path
    require(base, f"hf:{name} is an adapter that does not name its base model. {_MERGE}")
    # A relative path counted from wherever the adapter was trained, which is most often beside it.
    if not Path(base).is_dir() and (beside := Path(name).absolute().parent / base).is_dir():
        config.base_model_name_or_path = base = str(beside)
    require(
        Path(base).is_dir() or not base.startswith((".", "/")),
        f"hf:{name} is an adapter for {base}, which does not exist. Correct its adapter_config.json. {_MERGE}",
    )
    config.megatron_config = None  # or peft would import the module that the file names
    return config


def merge_adapter(network: nn.Module, name: str, config: Any) -> tuple[nn.Module, set[str]]:
    """Also returns the names of the weights that the adapter replaced whole, such as a new head's."""
    peft, layers = import_extra("peft", "hf"), dict(network.named_modules())
    with blame_input(f"The adapter hf:{name} does not fit {config.base_model_name_or_path}. {_MERGE}"):
        state = {key.removeprefix(_PREFIX): value for key, value in peft.load_peft_weights(name, "cpu").items()}
        targets = {key.partition(".lora_")[0] for key in state if ".lora_" in key}
        if not (targets <= layers.keys() or config.alpha_pattern):  # transformers has renamed them since
            state = {modern_name(key): value for key, value in state.items()}
            config.target_modules = {key.partition(".lora_")[0] for key in state if ".lora_" in key}
        replaced = state.keys() & network.state_dict().keys()
        fit_ends(network, {key: state[key] for key in replaced})
        adapted = peft.PeftModel(network, config)
        report = peft.set_peft_model_state_dict(adapted, {_PREFIX + key: value for key, value in state.items()})
        # peft itself would go on without them.
        unfit = report.unexpected_keys + [key for key in report.missing_keys if ".lora_" in key]
        require(not unfit, f"The adapter hf:{name} does not fit its base model, at {some(unfit, 2)}. {_MERGE}")
        return adapted.merge_and_unload().requires_grad_(), replaced
