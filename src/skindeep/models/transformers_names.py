"""transformers renames its layers between versions, and converts the names in a file as it loads and saves."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from types import ModuleType
from typing import Any

import torch
from torch import nn

from skindeep.models.checkpoints import State

# An older version cannot know the names of a newer one, and a wrapped model is not converted at all.
# These are the changes within version 5 to ViT and its kin, as a published name and today's.
_RENAMED = (
    (r"encoder\.layer\.", "layers."),
    (r"attention\.(?:attention|self)\.(q|k|v)(?:uery|ey|alue)\.", r"attention.\1_proj."),
    (r"attention\.output\.dense\.", "attention.o_proj."),
    (r"intermediate\.dense\.", "mlp.fc1."),
    (r"output\.dense\.", "mlp.fc2."),
)


@contextmanager
def quiet(transformers: ModuleType) -> Iterator[None]:
    """Its table of missing and unused weights would bury our own message about them."""
    before = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(before)


def is_from_transformers(network: nn.Module) -> bool:
    return isinstance(network, getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ()))


def modern_name(key: str) -> str:
    for old, new in _RENAMED:
        key = re.sub(old, new, key)
    return key


def under_own_names(network: nn.Module, stored: State, own_keys: list[str]) -> State:
    """`stored`, whichever version wrote it. What fits no name of the network keeps its own."""
    if set(own_keys) <= stored.keys() or not any(map(is_from_transformers, network.modules())):
        return stored
    names = {modern_name(key): key for key in own_keys}
    renamed = {names.get(modern_name(key), key): value for key, value in stored.items()}
    is_done = set(own_keys) <= renamed.keys() or not is_from_transformers(network)
    return renamed if is_done else _converted(network, stored)


def _converted(network: Any, stored: State) -> State:
    """By the library itself, which also splits and joins tensors."""
    with quiet(sys.modules["transformers"]), torch.random.fork_rng(devices=[]):
        converted, report = type(network).from_pretrained(
            None,
            config=deepcopy(network.config),
            state_dict=dict(stored),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    drawn = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    own = converted.state_dict()
    return (
        {key: value for key, value in own.items() if key not in drawn}
        | {key: value for key, value in stored.items() if key in own}
        | {key: stored.get(key) for key in report["unexpected_keys"]}
    )


def under_published_names(network: nn.Module) -> State:
    """The network's state as `save_pretrained` would name it, which every version reads."""
    own: State = network.state_dict()
    if not is_from_transformers(network):
        return own
    from transformers.core_model_loading import revert_weight_conversion

    published: State = revert_weight_conversion(network, network.state_dict())
    # A run must open again, even where the library's two conversions do not undo each other.
    return published if under_own_names(network, published, list(own)).keys() == own.keys() else own
