"""Which cue the model takes the class from.

Each image gets one cue from a donor. Its effect, stored as `pull`, is the accuracy with a donor of the same class minus
that with a donor of another class. The damage that swapping does is in both terms, and cancels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from skindeep.core.errors import unknown
from skindeep.core.folders import Json
from skindeep.cues import CUES, audited_cues
from skindeep.cues.base import Cue
from skindeep.cues.finding import Finding
from skindeep.cues.sight import FITTED_ON
from skindeep.display.blocks import Section
from skindeep.measure.bench import Bench
from skindeep.measure.metrics import Figure, Scope, Shape, constant
from skindeep.measure.probes.base import Probe, SampleProbe
from skindeep.measure.probes.reliance.figures import ROOT, cue_figures
from skindeep.measure.probes.reliance.page import all_sections
from skindeep.measure.probes.reliance.trials import CueTest, Schedule, choose_donors, swap_trial
from skindeep.measure.sample import Sample, Trial

_FIRST, _MOST_USUAL = 50, 1000  # images


@dataclass(frozen=True)
class Reliance(SampleProbe):
    stop: bool = True
    whole: tuple[str, ...] = ()  # cues that do not stop early
    resembles = frozenset(name for name, cue in CUES.items() if cue.is_audited and cue.carries_object)
    tests_cues = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if wrong := [name for name in self.whole if name not in CUES]:
            raise unknown("cue", wrong[0], CUES)

    def settings(self, shape: Shape) -> Json:
        """Without `stop`, since audits that differ in it can be compared."""
        return {"images": self.images}

    def sample_size(self, shape: Shape) -> int:
        return self.images or min(_MOST_USUAL, super().sample_size(shape))

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        own, _, other = choose_donors(sample.truth, sample.seed).T
        cues = filter(sample.can_test, audited_cues(sample.pixels.shape[2:]))
        return [swap_trial(sample, f"{spec}/{cue.name}/other", cue.swap, own, other, cue) for cue in cues]

    def _plan(self, bench: Bench, cue: Cue) -> tuple[np.ndarray, Schedule]:
        """Each image's donors come from the smallest part of the set that holds it, so that few images are touched."""
        usual = self.sample_size(bench.predictor.classifier.preprocess.shape)
        truth, parts, most = bench.seen.truth[bench.order], [usual], None
        if not self.images:  # the rest of the set serves a cue that the sample does not settle
            if cue.uses_teacher and bench.sample.sight is not None:
                usual = min(usual, FITTED_ON)
                parts = [usual, most := 2 * usual]
            parts.append(len(truth))
        pairs = np.empty((0, 3), np.int64)
        for further in (choose_donors(truth[:size], bench.sample.seed) for size in parts):
            pairs = np.vstack([pairs, further[~np.isin(further[:, 0], pairs[:, 0])]])
        may_stop = self.stop and not self.images and cue.name not in self.whole
        return pairs, Schedule(_FIRST if may_stop else usual, usual, most)

    def examine(self, bench: Bench, spec: str) -> Json:
        sample, findings, spared = bench.sample, dict[str, Finding](), None
        bench = bench.quickened(may_round=True)  # the rounding is in both terms of an effect
        for cue in filter(sample.can_test, audited_cues(sample.pixels.shape[2:])):
            pairs, schedule = self._plan(bench, cue)
            if not len(pairs):
                break
            test = CueTest(bench, cue, f"{spec}/{cue.name}", pairs, schedule)
            findings[cue.name] = finding = test.run(spared)
            spared = spared or test.cue.claims(finding)
            if whole := findings.get(cue.part_of):
                findings[whole.cue] = replace(whole, parts=(*whole.parts, finding))
        return findings

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        for cue in audited_cues(scope.shape[1:]):
            yield from cue_figures(cue, spec, scope)

    @staticmethod
    def across(probes: Mapping[str, Probe], scope: Scope) -> Iterator[Figure]:
        if not any(isinstance(probe, Reliance) for probe in probes.values()):
            yield constant((ROOT,), None)

    def findings(self, spec: str, audit: Json) -> list[Finding]:
        return [Finding.from_json(name, entry) for name, entry in audit[ROOT].items()]

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        return all_sections(spec, self.findings(spec, audit), audit["samples"])
