"""The flags that several commands share, as frozen values that travel whole from the command line down."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

from skindeep.core.errors import require
from skindeep.core.folders import PathLike

if TYPE_CHECKING:
    import torch

T = TypeVar("T")
Classes = PathLike | Sequence[str]
Size = int | str | Sequence[int]
Numbers = float | str | Sequence[float]
Config = PathLike | Mapping[str, Any]  # a TOML file, or its table


@dataclass(frozen=True)
class ModelOptions:
    """What a MODEL does not carry, or carries wrongly."""

    weights: PathLike | None = None
    size: Size | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    classes: Classes | None = None
    from_scratch: bool = False
    resize: int | None = None
    bgr: bool | None = None
    output: str | None = None


@dataclass(frozen=True)
class Computing:
    seed: int | None = None
    device: "str | torch.device | None" = None
    batch_size: int | None = None
    precision: str | None = None


@dataclass(frozen=True)
class TrainingOptions(Computing):
    """Those that are given win over `config`."""

    method: str | None = None
    steps: int | None = None
    epochs: float | None = None
    lr: float | None = None
    config: Config | None = None
    unlabelled: object = None  # a DATA
    teacher: "PathLike | torch.nn.Module | None" = None


@dataclass(frozen=True)
class Columns:
    """The columns of DATA that say where an image comes from."""

    groups: Sequence[str] = ()
    subject: str | None = None

    def __post_init__(self) -> None:
        groups = [self.groups] if isinstance(self.groups, str) else self.groups or ()
        names = [*groups, *([] if self.subject is None else [self.subject])]
        require(all(isinstance(name, str) and name for name in names), "--group and --subject take a column's name.")
        object.__setattr__(self, "groups", tuple(dict.fromkeys(groups)))


def bundle(kind: type[T], keywords: Mapping[str, Any]) -> T:
    """From a public function's `locals()`. It spells its keywords out, so that an editor can show them."""
    return kind(**{key: keywords[key] for key in inspect.signature(kind).parameters if key in keywords})


def keywords_of(*bundles: Any) -> dict[str, Any]:
    """The way back: those fields that are not at their defaults."""
    pairs = ((key, getattr(one, key.name)) for one in bundles for key in fields(one))
    return {key.name: value for key, value in pairs if value is not key.default and value != ()}
