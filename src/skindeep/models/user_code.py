"""A network built by a function in the user's own file."""

import hashlib
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn

from skindeep.core.errors import blame_input, require, unknown
from skindeep.core.hardware import derive_seed, seeded
from skindeep.models.classifier import Loaded
from skindeep.models.scratch import is_mostly, reinitialize, undrawn_weights


def from_file(path: Path, factory: str, to_train: bool = False, from_scratch: bool = False) -> Loaded:
    """For training, the factory is called twice, to see whether it draws its weights or loads them."""
    with _opened(path, factory) as (build, code):
        network, trained = build(), False
        require(
            isinstance(network, nn.Module), f"{path}:{factory} must return an nn.Module, not {type(network).__name__}."
        )
        if to_train or from_scratch:
            with seeded(other_seed := derive_seed(torch.initial_seed(), "rebuilt")):
                if (rebuilt := build()) is network:  # the file built it on import
                    rebuilt = function_in(path, factory)()
                undrawn = undrawn_weights(network, rebuilt)
                # A factory that sets the seed itself draws the same weights each time.
                trained = is_mostly(network, undrawn) and torch.initial_seed() == other_seed
            if from_scratch:
                reinitialize(network, undrawn)
    return Loaded(network, {"kind": "file", "file": path.name, "factory": factory}, trained=trained, code=code)


def function_in(path: Path, name: str) -> Callable[..., Any]:
    with _opened(path, name) as (function, _):
        return function


@contextmanager
def _opened(path: Path, name: str) -> Iterator[tuple[Callable[..., Any], dict[str, bytes]]]:
    """A function of the file, and the code of the file and of the neighbors that are imported meanwhile."""
    require(path.is_file(), f"No such file: {path}")
    source = path.read_bytes()
    module = ModuleType(f"skindeep_model_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    with _neighbors(path.resolve().parent) as code, blame_input(f"{path}:{name} failed"), redirect_stdout(sys.stderr):
        code[path.name] = source
        exec(compile(source, module.__file__, "exec"), module.__dict__)
        if not callable(getattr(module, name, None)):
            raise unknown(f"function in {path}:", name, [k for k, v in vars(module).items() if callable(v)])
        yield getattr(module, name), code


@contextmanager
def _neighbors(folder: Path) -> Iterator[dict[str, bytes]]:
    """Let the files in `folder` be imported, and collect those that were.

    They are imported afresh and forgotten afterwards, since another model's files may have the same names.
    """
    names = {entry.name.removesuffix(".py") for entry in folder.iterdir() if entry.suffix == ".py" or entry.is_dir()}
    names -= {"__main__", "skindeep"}

    def take_out() -> dict[str, ModuleType]:
        local = {name for name in names if name in sys.modules and not _is_installed(sys.modules[name])}
        return {name: sys.modules.pop(name) for name in sorted(sys.modules) if name.split(".")[0] in local}

    code: dict[str, bytes] = {}
    hidden, bytecode = take_out(), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield code
    finally:
        for module in take_out().values():
            file = Path(vars(module).get("__file__") or "")
            if file.suffix == ".py" and file.is_relative_to(folder):
                code[file.relative_to(folder).as_posix()] = file.read_bytes()
        sys.modules.update(hidden)
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = bytecode


def _is_installed(module: ModuleType) -> bool:
    place = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    return module.__name__ in sys.stdlib_module_names or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(place).parts
    )
