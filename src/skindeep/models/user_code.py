"""A network built by a function in the user's own file."""

import hashlib
import sys
from pathlib import Path
from types import ModuleType

from torch import nn

from skindeep.core.errors import blame_input, require, unknown
from skindeep.models.classifier import Loaded


def from_file(path: Path, factory: str) -> Loaded:
    require(path.is_file(), f"No such file: {path}")
    source, folder = path.read_bytes(), path.resolve().parent
    module = ModuleType(f"skindeep_model_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module
    known, code = set(sys.modules), {path.name: source}
    sys.path.insert(0, str(folder))
    try:
        with blame_input(f"{path}:{factory} failed"):
            exec(compile(source, module.__file__, "exec"), module.__dict__)
            if not callable(getattr(module, factory, None)):
                raise unknown(f"function in {path}:", factory, [k for k, v in vars(module).items() if callable(v)])
            network = getattr(module, factory)()
    finally:
        sys.path.remove(str(folder))
        # Keep the neighboring files that it imported, and forget them, so that another model's may share their names.
        for name in sorted(set(sys.modules) - known):
            file = (
                Path(vars(sys.modules[name]).get("__file__") or "")
                if isinstance(sys.modules[name], ModuleType)
                else Path()
            )
            relative = file.relative_to(folder) if file.is_relative_to(folder) else None
            if relative and relative.parts[0].removesuffix(".py") == name.split(".")[0] and file.suffix == ".py":
                code[relative.as_posix()] = file.read_bytes()
                del sys.modules[name]
    require(isinstance(network, nn.Module), f"{path}:{factory} must return an nn.Module, not {type(network).__name__}.")
    return Loaded(network, {"kind": "file", "file": path.name, "factory": factory}, trained=False, code=code)
