"""Reading the tensors of a checkpoint without running its code.

torch's `weights_only` loader does the reading. It refuses a file that names any class it does not know, such as a path
or a NumPy number among a trainer's notes, so each such name is given a stand-in that does nothing.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

import torch
from safetensors.torch import load_file, save
from torch import Tensor
from torch._utils import IMPORT_MAPPING, NAME_MAPPING

from skindeep.core.errors import InputError, blame_input, require

State = dict[str, object]  # tensors, and whatever a module's `get_extra_state` gave
_PACKED = "__extra_state__"
_DEEPEST = 4
_NOT_PLAIN = (
    "If it is a whole pickled model, loading it could run code; "
    "save the weights alone: torch.save(model.state_dict(), 'weights.pt')"
)


class _Unread(list[object]):
    """Stands in for an object of a class that is never imported."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    takes_items = False

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass

    def __setitem__(self, *_: object) -> None:
        type(self).takes_items = True


class _PlainDict:
    """Stands in for a kind of dict, since torch fills only the plain kinds."""

    def __new__(cls, *_: object) -> "OrderedDict[object, object]":  # type: ignore[misc]
        return OrderedDict()


class _PlainList:
    """Stands in for a deque, since torch 2.11 fills only plain lists."""

    def __new__(cls, *_: object) -> list[object]:  # type: ignore[misc]
        return []


class _NameLister(pickle.Unpickler):
    """Lists the names in a pickle. It resolves none of them, so there is nothing real to call."""

    def __init__(self, file: IO[bytes], found: dict[str, type[_Unread]]) -> None:
        super().__init__(file, encoding="latin1")
        self.found = found

    def find_class(self, module: str, name: str) -> type[_Unread]:
        module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        return self.found.setdefault(f"{module}.{name}", type(name, (_Unread,), {}))

    def persistent_load(self, _: object) -> None:
        return None


def _stand_ins(file: IO[bytes]) -> list[tuple[type, str]]:
    found: dict[str, type[_Unread]] = {}
    is_archive = file.read(4) == b"PK\x03\x04"
    file.seek(0)
    if is_archive:
        with zipfile.ZipFile(file) as archive:
            name = next(name for name in archive.namelist() if name.split("/")[1:] == ["data.pkl"])
            _NameLister(io.BytesIO(archive.read(name)), found).load()
    else:
        for _ in range(4):  # the format before torch 1.6 has three pickles before the content
            _NameLister(file, found).load()
    file.seek(0)
    stand_ins: dict[str, type] = {name: _PlainDict if kind.takes_items else kind for name, kind in found.items()}
    return [(kind, name) for name, kind in (stand_ins | {"collections.deque": _PlainList}).items()]


def _load(file: IO[bytes], path: Path) -> object:
    with suppress(pickle.UnpicklingError):
        return torch.load(file, map_location="cpu", weights_only=True)
    file.seek(0)
    try:
        with torch.serialization.safe_globals(_stand_ins(file)):  # type: ignore[arg-type]
            return torch.load(file, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, TypeError, AttributeError):  # a stand-in was asked to do something
        raise InputError(f"{path} is not plain weights. {_NOT_PLAIN}") from None


def read_states(path: Path) -> dict[str, State]:
    """Each dict of tensors in the file, under its keys joined by dots."""
    require(path.is_file(), f"No such file: {path}")
    with blame_input(f"Cannot read {path} as PyTorch or safetensors weights"):
        if path.suffix.lower() == ".safetensors":
            tensors = load_file(path)
            packed = tensors.pop(_PACKED, None)
            extra = {} if packed is None else _load(io.BytesIO(packed.numpy().tobytes()), path)
            content: object = tensors | extra  # type: ignore[operator]
        else:
            with path.open("rb") as file:
                content = _load(file, path)
        states = dict(_states(content, (), set()))
    require(states, f"{path} holds no state dict. {_NOT_PLAIN}")
    return states


def _states(content: object, place: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, State]]:
    if not isinstance(content, Mapping):
        return
    if any(isinstance(value, Tensor) for value in content.values()):
        entries = {str(key): value for key, value in content.items()}
        yield ".".join(place), {k: v for k, v in entries.items() if isinstance(v, Tensor) or _is_extra_state(k)}
    if len(place) < _DEEPEST and id(content) not in seen:
        seen.add(id(content))
        for key, value in content.items():
            if isinstance(key, str) and not _is_extra_state(key):
                yield from _states(value, (*place, key), seen)


def _is_extra_state(key: str) -> bool:
    return key.rpartition(".")[2] == "_extra_state"


def was_read_whole(value: object) -> bool:
    if isinstance(value, _Unread) or (isinstance(value, type) and issubclass(value, _Unread | _PlainDict)):
        return False
    parts = (
        [*value, *value.values()]
        if isinstance(value, Mapping)
        else value
        if isinstance(value, list | tuple | set)
        else ()
    )
    return all(map(was_read_whole, parts))


def as_safetensors(state: Mapping[str, object]) -> bytes:
    """What is no tensor goes in as the bytes of a small checkpoint."""
    tensors = {
        key: value.cpu().clone(memory_format=torch.contiguous_format)
        for key, value in state.items()
        if isinstance(value, Tensor)
    }
    if extra := {key: value for key, value in state.items() if key not in tensors}:
        torch.save(extra, packed := io.BytesIO())
        tensors[_PACKED] = torch.frombuffer(bytearray(packed.getvalue()), dtype=torch.uint8)
    return save(tensors)
