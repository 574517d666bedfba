"""The registry of probes."""

from collections.abc import Iterable

from skindeep.core.errors import require
from skindeep.core.specs import parse_spec
from skindeep.measure.probes.base import Probe
from skindeep.measure.probes.corruptions import Jpeg, Noise
from skindeep.measure.probes.heatmap import Heatmap
from skindeep.measure.probes.radial import Radial
from skindeep.measure.probes.random_mask import Random
from skindeep.measure.probes.reliance import Reliance
from skindeep.measure.probes.shape_bias import ShapeBias
from skindeep.measure.probes.sweep import Sweep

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


def parse_probes(specs: Iterable[str] | str | None) -> dict[str, Probe]:
    specs = DEFAULT_PROBES if specs is None else [specs] if isinstance(specs, str) else specs
    probes = {spec: parse_spec(spec, PROBES, "probe") for spec in specs}
    require(sum(isinstance(probe, Reliance) for probe in probes.values()) <= 1, "Give the reliance probe only once.")
    return probes


def kind_of(probe: Probe) -> str:
    return next(name for name, kind in PROBES.items() if type(probe) is kind)
