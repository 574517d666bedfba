"""What a probe is. Each is a dataclass whose fields are the keys of its SPEC."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from skindeep.core.errors import require
from skindeep.core.folders import Json
from skindeep.core.specs import options_of
from skindeep.display.blocks import Section
from skindeep.measure.bench import Bench
from skindeep.measure.metrics import Figure, Scope, Shape
from skindeep.measure.sample import Sample, Trial
from skindeep.models.classifier import Classifier, History

_MOST_SAMPLE_BYTES = 1 << 30


class Probe:
    # The kinds of perturbation in training that would make this probe no evidence.
    resembles: ClassVar[frozenset[str]] = frozenset()
    keeps_gray: ClassVar[bool] = False  # in audits of format 1, it gave gray images color
    takes_ordinary_data: ClassVar[bool] = True  # if not, low accuracy is no fault, and DATA is none to harden on
    tests_cues: ClassVar[bool] = False  # if so, the audit also scans its data

    def settings(self, shape: Shape) -> Json:
        """The options in a form that is equal for equal probes."""
        return options_of(self)

    def trained_on(self, history: History) -> bool | None:
        return history.trained_on(self.resembles)

    def adapt(self, classifier: Classifier) -> Classifier:
        return classifier

    def figures(self, spec: str, scope: Scope) -> Iterable[Figure]:
        """All that it stores in audit.json, usually under ("probes", spec)."""
        raise NotImplementedError

    @staticmethod
    def across(probes: Mapping[str, "Probe"], scope: Scope) -> Iterable[Figure]:
        """Figures that span several probes. Each form of this is called once, also if no such probe was asked for."""
        return ()

    # The rest reads the stored audit.

    def warnings(self, spec: str, audit: Json) -> Iterable[str]:
        """Warnings."""
        return ()

    def sentences(self, spec: str, audit: Json) -> Iterable[str]:
        """For the finding."""
        return ()

    def sections(self, spec: str, audit: Json) -> Iterable[Section]:
        """For the page. A metric with a title is in its tables anyway."""
        return ()

    @staticmethod
    def side_by_side(entries: Mapping[int, Json], names: Sequence[str]) -> Iterable[Section]:
        """For a comparison's page, from this kind of probe's entry in each numbered audit that has one."""
        return ()


@dataclass(frozen=True)
class SampleProbe(Probe):
    """Needs many passes, so it runs on a random sample of at most `images` images."""

    images: int | None = None

    def __post_init__(self) -> None:
        require(self.images is None or self.images >= 1, f"images must be at least 1, found {self.images}.")

    def sample_size(self, shape: Shape) -> int:
        pixels = shape[1] * shape[2]
        return self.images or min(10_000, max(100, 500 * 224**2 // pixels), _MOST_SAMPLE_BYTES // (shape[0] * pixels))

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        """Those that can be planned without the model's answers. `preview` draws them."""
        raise NotImplementedError

    def examine(self, bench: Bench, spec: str) -> Json:
        """Returns whatever its facts need beside the recorded answers. They find it in `notes[spec]`."""
        for trial in self.trials(bench.sample, spec):
            bench.record(trial)
        return {}
