"""Finding a network's weights in a checkpoint, and loading them strictly."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from torch import Tensor, nn

from skindeep.core.errors import blame_input, require, some, unknown
from skindeep.core.folders import PathLike, write_file
from skindeep.core.messages import warn
from skindeep.models.checkpoints import State, as_safetensors, read_states, was_read_whole
from skindeep.models.layers import Layer, first_convolution, resize_head, resize_input
from skindeep.models.transformers_names import under_own_names, under_published_names

_USUAL_NAMES = ("state_dict", "model", "model_state_dict", "net")
_AVERAGED = re.compile(r"(?<![a-z])(ema|swa|avg|averaged?)(?![a-z])", re.IGNORECASE)
# What serves only training: a loss, a count of averaged steps, an auxiliary head.
_MAY_BE_EXTRA = re.compile(r"^(\w*(loss|criterion)\w*\.|aux\w*\.)|(^|\.)n_averaged$", re.IGNORECASE)
_MAY_BE_MISSING = re.compile(r"(^|\.)num_batches_tracked$|^(AuxLogits|aux[12])\.")
_ADAPTER = (
    "{path} holds a LoRA adapter, not a model's weights. If peft saved it, give hf:{folder} as the MODEL, without "
    "--weights. Otherwise save model.merge_and_unload().state_dict()."
)


class Loading(NamedTuple):
    resized_head: bool
    warnings: tuple[str, ...]


class _Candidate(NamedTuple):
    """The entries of one dict that share a prefix."""

    place: str
    prefix: str
    state: State  # without the prefix

    @property
    def name(self) -> str:
        return ".".join(filter(None, [self.place, self.prefix.rstrip(".")]))


def load_weights(network: nn.Module, source: PathLike) -> Loading:
    """`source` is FILE or FILE#key=NAME. The network takes the file's number of classes and of input channels."""
    path, key = split_source(source)
    require(not (path / "adapter_config.json").is_file(), _ADAPTER.format(path=path, folder=path))
    states = {place: _unwrapped(state) for place, state in read_states(path).items()}
    own = network.float().state_dict()  # or a model built in half precision would round them
    require(_has_lora(own) or not any(map(_has_lora, states.values())), _ADAPTER.format(path=path, folder=path.parent))
    own_keys, candidates = _best_fits(states, _unwrapped({name: name for name in own}), key, path)
    chosen, rivals = _choose(candidates, own_keys, path)
    stored = under_own_names(network, chosen.state, list(own_keys))

    missing = _missing(stored, own_keys)
    extra = [name for name in stored if name not in own_keys and not _MAY_BE_EXTRA.search(name)]
    beside = {} if key else _beside(states[chosen.place], [c.prefix for c in candidates if c.place == chosen.place])
    # Another layer next to the network's may be the head that was really trained.
    extra += [name for name, value in beside.items() if name.endswith("weight") and getattr(value, "ndim", 0) > 1]
    faults = [f"{len(k)} {kind} ({some(k, 4)})" for kind, k in (("missing", missing), ("unexpected", extra)) if k]
    require(not faults, f"The keys in {path} do not fit the model: {'; '.join(faults)}. Check the architecture.")

    weights = {str(own_keys[name]): value for name, value in stored.items() if name in own_keys}
    unread = [name for name, value in weights.items() if not was_read_whole(value)]
    require(
        not unread, f"Reading {some(unread, 4)} in {path} could run code. Keep only tensors and plain values there."
    )
    with blame_input(f"The shapes in {path} do not fit the model. Check the architecture, and --size"):
        resized_head = fit_ends(network, weights)
        network.load_state_dict(network.state_dict() | weights)

    warnings = []
    if rivals:
        warnings.append(
            f"{path} holds several sets of weights. {chosen.name or 'The outermost'} was taken, and not "
            f"{some(rivals)}. To choose, write '{path}#key={rivals[0]}'."
        )
    if beside:
        warnings.append(f"{path} also holds {some(beside, 4)}, which the model has no place for.")
    return Loading(resized_head, tuple(map(warn, warnings)))


def split_source(source: PathLike) -> tuple[Path, str | None]:
    text = os.fspath(source)
    file, found, key = text.rpartition("#key=")
    if not found or Path(text).expanduser().is_file():
        return Path(text).expanduser(), None
    require(key, f"Name the weights after #key= in {text}.")
    return Path(file).expanduser(), key


def _has_lora(keys: Iterable[str]) -> bool:
    return any(".lora_" in key for key in keys)


def _unwrapped(state: State) -> State:
    """DataParallel and torch.compile may wrap any part of a network, as in `features.module.0.weight`."""
    plain = {re.sub(r"(?<![^.])(module|_orig_mod)\.", "", key): value for key, value in state.items()}
    return plain if len(plain) == len(state) else state  # or else these words tell layers apart


def _under(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def _missing(stored: State, own_keys: Iterable[str]) -> list[str]:
    return [key for key in own_keys if key not in stored and not _MAY_BE_MISSING.search(key)]


def _beside(state: State, prefixes: Collection[str]) -> State:
    return {k: v for k, v in state.items() if not k.startswith(tuple(prefixes)) and not _MAY_BE_EXTRA.search(k)}


def _best_fits(
    states: dict[str, State], own_keys: State, key: str | None, path: Path
) -> tuple[State, list[_Candidate]]:
    """The network's keys, and the sets of weights that have most of them. Either side may have a prefix."""
    best: list[tuple[int, State, list[_Candidate]]] = []
    names: dict[str, None] = {}
    for keys in _without_common_prefixes(own_keys):
        candidates = list(_candidates(states, keys))
        names |= dict.fromkeys(c.name for c in candidates if c.name and not c.state.keys().isdisjoint(keys))
        if key is not None:
            exact = [c for c in candidates if c.name == key and not _missing(c.state, keys)]
            candidates = exact or [c for c in candidates if f".{key}." in f".{c.name}."]
        if counts := [len(_missing(candidate.state, keys)) for candidate in candidates]:
            best.append((min(counts), keys, [c for c, n in zip(candidates, counts, strict=True) if n == min(counts)]))
    if not best:
        raise unknown(f"#key= of {path}:", str(key), names)
    return min(best, key=lambda fit: fit[0])[1:]


def _without_common_prefixes(keys: State) -> Iterator[State]:
    yield keys
    while len(firsts := {key.partition(".")[0] for key in keys}) == 1 and all("." in key for key in keys):
        yield (keys := _under(keys, f"{firsts.pop()}."))


def _candidates(states: dict[str, State], own_keys: State) -> Iterator[_Candidate]:
    required = _missing({}, own_keys)
    ends = required[:1] + required[-1:]
    for place, state in states.items():
        prefixes = (key.removesuffix(end) for key in state for end in ends if key.endswith(f".{end}"))
        for prefix in dict.fromkeys(["", *prefixes]):
            yield _Candidate(place, prefix, _under(state, prefix))


def _choose(candidates: list[_Candidate], own_keys: State, path: Path) -> tuple[_Candidate, list[str]]:
    """Plain weights before averaged ones, and then those under a usual name. Also returns the names of the rest."""
    plain = [candidate for candidate in candidates if not _AVERAGED.search(candidate.name)] or candidates
    usual = [c for c in plain if all(part in _USUAL_NAMES for part in c.name.split(".") if part)]
    usual.sort(key=lambda c: [_USUAL_NAMES.index(part) for part in c.name.split(".") if part])
    chosen = (usual or plain)[0]
    require(
        usual or len(plain) == 1 or len(_missing(chosen.state, own_keys)) == len(_missing({}, own_keys)),
        f"{path} holds several sets of weights: {some(c.name for c in plain)}. Choose one: '{path}#key={chosen.name}'",
    )
    return chosen, [candidate.name for candidate in candidates if candidate is not chosen]


def fit_ends(network: nn.Module, weights: State) -> bool:
    """Give the first convolution the file's channels, and the heads its classes. Returns whether a head changed."""
    shapes = {key: value.shape for key, value in weights.items() if isinstance(value, Tensor)}
    if (first := first_convolution(network)) and first[1].groups == 1:
        channels = shapes.get(f"{first[0]}.weight", ())[1:2]
        if channels in ((1,), (3,)) and channels[0] != first[1].in_channels:
            resize_input(network, first[0], channels[0])
    widths = {
        name: shape[0]
        for name, layer in network.named_modules()
        if isinstance(layer, Layer)
        and (shape := shapes.get(f"{name}.weight"))
        and not nn.parameter.is_lazy(layer.weight)
        if shape[0] != len(layer.weight) and shape[1:] == layer.weight.shape[1:]
    }
    # A hidden layer that is resized here leaves the next one unfit, so the loading still fails.
    for name, width in widths.items():
        resize_head(network, name, width)
    return bool(widths)


def save_weights(network: nn.Module, path: Path) -> None:
    write_file(path, as_safetensors(under_published_names(network)))
