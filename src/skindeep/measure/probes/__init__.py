"""The registry of probes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from skindeep.core.errors import require
from skindeep.core.folders import Json
from skindeep.core.specs import parse_spec
from skindeep.measure.observations import CLEAN
from skindeep.measure.probes.base import Probe
from skindeep.measure.probes.corruptions import Jpeg, Noise
from skindeep.measure.probes.heatmap import Heatmap
from skindeep.measure.probes.radial import Radial
from skindeep.measure.probes.random_mask import Random
from skindeep.measure.probes.reliance import Reliance
from skindeep.measure.probes.shape_bias import ShapeBias
from skindeep.measure.probes.sweep import Sweep
from skindeep.measure.probes.users_own import Function, UsersOwn

PROBES: dict[str, type[Probe]] = {
    "radial": Radial,
    "random": Random,
    "sweep": Sweep,
    "reliance": Reliance,
    "heatmap": Heatmap,
    "shape-bias": ShapeBias,
    "noise": Noise,
    "jpeg": Jpeg,
}
DEFAULT_PROBES = ("radial", "random", "sweep", "reliance")
_USERS_OWN = "function"

Probes = str | Mapping[str, Function] | Iterable[str | Mapping[str, Function]]


def parse_probes(specs: Iterable[str] | str | None) -> dict[str, Probe]:
    """Built-in ones only, so that no code of the user's runs."""
    specs = DEFAULT_PROBES if specs is None else [specs] if isinstance(specs, str) else specs
    return {spec: parse_spec(spec, PROBES, "probe") for spec in specs}


def hardening_probes(treated: Iterable[str] = ()) -> dict[str, Probe]:
    """A treated cue does not stop early, since the verdict goes by how its effect changed."""
    return parse_probes([*DEFAULT_PROBES, "noise", "jpeg"]) | {"reliance": Reliance(whole=tuple(treated))}


def open_probes(asked: Probes | None) -> dict[str, Probe]:
    probes: dict[str, Probe] = {}
    alone = isinstance(asked, str | Mapping) or callable(asked)
    items: Any = DEFAULT_PROBES if asked is None else [asked] if alone else asked
    for name, probe in (pair for item in items for pair in _opened(item)):
        require(name not in probes or probes[name] == probe, f"Two probes are called {name!r}. Rename one.")
        probes[name] = probe
    cued = [spec for spec, probe in probes.items() if probe.tests_cues]
    require(len({kind_of(probes[spec]) for spec in cued}) == len(cued), f"Give only one of {' and '.join(cued)}.")
    return probes


def _opened(item: str | Mapping[str, Function]) -> Iterator[tuple[str, Probe]]:
    require(isinstance(item, str | Mapping), "probes takes SPECs, and functions by name, as in {'fog': function}.")
    if isinstance(item, Mapping):
        for name, function in item.items():
            if not callable(function) and isinstance(name, str) and name.partition(":")[0] in PROBES:
                yield from parse_probes(name).items()  # such as the `probes` of an earlier result
                continue
            require(callable(function), f"The probe {name!r} must be a function, not {type(function).__name__}.")
            require(isinstance(name, str) and name not in ("", CLEAN), f"A probe cannot be called {name!r}.")
            yield name, UsersOwn(name, function)
    elif file := re.fullmatch(r"(.+\.py):(\w+)", item):
        yield item, UsersOwn.from_file(Path(file[1]).expanduser(), file[2])
    else:
        require(not item.endswith(".py"), f"Name the probe's function: {item}:FUNCTION")
        yield from parse_probes(item).items()


def stored_probes(entries: Mapping[str, Json]) -> dict[str, Probe]:
    return {
        spec: UsersOwn(entry["settings"]["name"]) if entry["kind"] == _USERS_OWN else parse_probes(spec)[spec]
        for spec, entry in entries.items()
    }


def kind_of(probe: Probe) -> str:
    return next((name for name, kind in PROBES.items() if type(probe) is kind), _USERS_OWN)
