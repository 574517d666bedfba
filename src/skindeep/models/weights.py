"""Weights files: read without running code, and loaded strictly."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from skindeep.core.errors import InputError, blame_input, require, some
from skindeep.core.folders import write_file
from skindeep.models.layers import is_distilled_pair, resize_head

_WRAPPERS = ("state_dict", "model", "model_state_dict", "net")
_PREFIXES = ("module.", "model.", "_orig_mod.")


def read_weights(path: Path) -> dict[str, Tensor]:
    require(path.is_file(), f"No such file: {path}")
    with blame_input(f"Cannot read {path} as PyTorch or safetensors weights"):
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        try:
            with torch.serialization.safe_globals([argparse.Namespace]):
                content: Any = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise InputError(
                f"{path} is not plain weights. If it is a whole pickled model, loading it could run code; "
                "save the weights alone: torch.save(model.state_dict(), 'weights.pt')"
            ) from None
    while isinstance(content, Mapping) and (
        key := next((k for k in _WRAPPERS if isinstance(content.get(k), Mapping)), None)
    ):
        content = content[key]
    require(isinstance(content, Mapping), f"{path} holds no state dict. Use torch.save(model.state_dict(), FILE).")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}


def _plain_keys(keys: list[str]) -> dict[str, str]:
    """Each key without the parts that wrappers add, mapped to the key itself."""
    # DataParallel and torch.compile may wrap any part of a network, as in `features.module.0.weight`.
    plain = {re.sub(r"(?<![^.])(module|_orig_mod)\.", "", key): key for key in keys}
    if len(plain) < len(keys):  # then these words tell layers apart
        plain = {key: key for key in keys}
    while plain and (prefix := next((p for p in _PREFIXES if all(key.startswith(p) for key in plain)), None)):
        plain = {key.removeprefix(prefix): original for key, original in plain.items()}
    return plain


def load_weights(network: nn.Module, path: Path) -> bool:
    """Load strictly, except that the head takes the file's number of classes. Returns whether that changed."""
    stored, own = read_weights(path), network.state_dict()
    stored_keys, own_keys = _plain_keys(list(stored)), _plain_keys(list(own))
    missing = [key for key in own_keys if key not in stored_keys and not key.endswith("num_batches_tracked")]
    extra = [key for key in stored_keys if key not in own_keys]
    faults = [
        f"{len(keys)} {kind} ({some(keys, 4)})" for kind, keys in (("missing", missing), ("unexpected", extra)) if keys
    ]
    require(not faults, f"The keys in {path} do not fit the model: {'; '.join(faults)}. Check the architecture.")

    weights = own | {own_keys[key]: stored[original] for key, original in stored_keys.items()}
    misfits = [key for key in own if own[key].shape != weights[key].shape]
    layers = {key.rpartition(".")[0] for key in misfits}
    with blame_input(f"The shapes in {path} do not fit the model. Check the architecture"):
        for name in layers if len(layers) == 1 or is_distilled_pair(layers) else ():
            if isinstance(network.get_submodule(name), nn.Linear | nn.Conv2d):
                resize_head(network, name, len(weights[misfits[0]]))
        network.load_state_dict(weights)
    return bool(misfits)


def save_weights(network: nn.Module, path: Path) -> None:
    state = network.state_dict().items()
    write_file(path, save({key: value.cpu().clone(memory_format=torch.contiguous_format) for key, value in state}))
