"""Find the shortcuts that an image classifier takes, train them out, and prove the gain.

The names in `__all__` are the public interface. Submodules are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skindeep.core.errors import InputError
from skindeep.core.version import __version__

if TYPE_CHECKING:
    from skindeep.cues.own import cue
    from skindeep.hardening.command import harden
    from skindeep.transforms.consistency import consistency_loss
    from skindeep.transforms.filters import RadialFilter, RandomMask
    from skindeep.transforms.gin import GIN
    from skindeep.transforms.pro_randconv import ProRandConv
    from skindeep.transforms.randconv import RandConv
    from skindeep.transforms.resurface import Resurface
    from skindeep.workflows.audit import audit
    from skindeep.workflows.compare import compare
    from skindeep.workflows.export import export
    from skindeep.workflows.scan import scan
    from skindeep.workflows.split import split
    from skindeep.workflows.train import train

__all__ = [
    "GIN",
    "InputError",
    "ProRandConv",
    "RadialFilter",
    "RandConv",
    "RandomMask",
    "Resurface",
    "__version__",
    "audit",
    "compare",
    "consistency_loss",
    "cue",
    "export",
    "harden",
    "scan",
    "split",
    "train",
]

# Loaded on first use, so that `skindeep --help` does not wait for torch.
_HOMES = {
    "GIN": "transforms.gin",
    "ProRandConv": "transforms.pro_randconv",
    "RadialFilter": "transforms.filters",
    "RandConv": "transforms.randconv",
    "RandomMask": "transforms.filters",
    "Resurface": "transforms.resurface",
    "consistency_loss": "transforms.consistency",
    "audit": "workflows.audit",
    "compare": "workflows.compare",
    "cue": "cues.own",
    "export": "workflows.export",
    "harden": "hardening.command",
    "scan": "workflows.scan",
    "split": "workflows.split",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'skindeep' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"skindeep.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
