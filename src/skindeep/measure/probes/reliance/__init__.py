"""Which cue the model takes the class from: color, texture, the border, a fixed patch or the background.

Each image gets one cue from a donor. Its pull is the accuracy with a donor of the same class minus that with a donor of
another class. The damage that swapping does is in both terms, and cancels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from skindeep.core.folders import Json
from skindeep.display.blocks import Section
from skindeep.measure.bench import Bench
from skindeep.measure.metrics import Figure, Scope, Shape, constant
from skindeep.measure.probes.base import Cue, Probe, SampleProbe
from skindeep.measure.probes.reliance.examination import Examination, background_trials
from skindeep.measure.probes.reliance.figures import all_figures
from skindeep.measure.probes.reliance.page import all_sections
from skindeep.measure.probes.reliance.pairs import Pairs, choose_donors
from skindeep.measure.probes.reliance.wording import cue_of
from skindeep.measure.sample import Sample, Trial
from skindeep.transforms.regions import swap_border
from skindeep.transforms.swap import swap_color, swap_texture

__all__ = ["SWAPS", "Reliance", "choose_donors"]
SWAPS = {"color": swap_color, "texture": swap_texture}
_FEWEST_TO_STOP = 50


@dataclass(frozen=True)
class Reliance(SampleProbe):
    stop: bool = True
    resembles = frozenset(SWAPS)
    tests_cues = True

    def settings(self, shape: Shape) -> Json:
        """Without `stop`, since audits that differ in it can be compared."""
        return {"images": self.images}

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        pairs, swaps = Pairs.of(sample), SWAPS | {"border": swap_border}
        plain = [trial for key, swap in swaps.items() for trial in pairs.trials(f"{spec}/{key}", swap)]
        return [*plain, *background_trials(pairs, spec)]

    def examine(self, bench: Bench, spec: str) -> Json:
        most = self.images or min(1000, max(300, len(bench.sample) * 3 // 5))
        size = self.sample_size(bench.predictor.classifier.preprocess.shape)
        first = max(_FEWEST_TO_STOP, size // 10 if self.stop and not self.images else size)
        return Examination(bench, spec, Pairs.of(bench.sample), most, first).run()

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        return all_figures(spec, scope)

    @staticmethod
    def across(probes: Mapping[str, Probe], scope: Scope) -> Iterator[Figure]:
        if not any(isinstance(probe, Reliance) for probe in probes.values()):
            yield constant(("reliance",), None)

    def warnings(self, spec: str, audit: Json) -> Iterator[str]:
        if audit["reliance"]["color"]["pull"] is None:
            yield "Reliance was not measured: the sample needs two classes, and two images of one class."

    def cues(self, spec: str, audit: Json) -> Iterator[Cue]:
        return (cue_of(key, entry) for key, entry in audit["reliance"].items())

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        return all_sections(spec, audit)
