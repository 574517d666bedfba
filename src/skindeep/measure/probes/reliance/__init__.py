"""Which cue the model takes the class from.

Each image gets one cue from a donor. Its effect, stored as `pull`, is the accuracy with a donor of the same class minus
that with a donor of another class. The damage that swapping does is in both terms, and cancels.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import ClassVar

import numpy as np

from skindeep.core.errors import unknown
from skindeep.core.folders import Json
from skindeep.cues import CUES
from skindeep.cues.base import Cue, Swap
from skindeep.cues.finding import Effect, Finding, Shortcuts, Status
from skindeep.cues.sight import FITTED_ON
from skindeep.cues.wording import with_needs
from skindeep.measure.bench import Bench
from skindeep.measure.metrics import Figure, Scope, Shape, constant
from skindeep.measure.probes.base import Probe, SampleProbe
from skindeep.measure.probes.reliance.figures import ROOT, SHORTCUTS, blank_finding, figures_of
from skindeep.measure.probes.reliance.trials import CueTest, Schedule, choose_donors, found_in, swap_trial
from skindeep.measure.sample import Sample, Trial
from skindeep.models.teacher import LEAST_SIDE

_FIRST, _MOST_USUAL = 50, 1000  # images


@dataclass(frozen=True)
class Reliance(SampleProbe):
    stop: bool = True
    whole: tuple[str, ...] = ()  # cues that do not stop early
    resembles = frozenset(name for name, cue in CUES.items() if cue.swap and cue.carries_object)
    tests_cues = True
    chosen: ClassVar[Mapping[str, Cue]] = {}  # own and kept cues. They are no key of a SPEC: `with_cues` sets them

    def __post_init__(self) -> None:
        super().__post_init__()
        if wrong := [name for name in self.whole if name not in CUES]:
            raise unknown("cue", wrong[0], CUES)

    def settings(self, shape: Shape) -> Json:
        """Without `stop`, since audits that differ in it can be compared."""
        return {"images": self.images}

    def sample_size(self, shape: Shape) -> int:
        return self.images or min(_MOST_USUAL, super().sample_size(shape))

    def _audited(self, size: Sequence[int]) -> list[tuple[Cue, Swap]]:
        """The cues that images of this height and width can show."""
        cues = {**CUES, **self.chosen}.values()
        return [(cue, cue.swap) for cue in cues if cue.swap and cue.swap.least_side <= min(size)]

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        own, _, other = choose_donors(sample.truth, sample.seed).T
        return [
            swap_trial(sample, f"{spec}/{cue.name}/other", swap, own, other, partial(found_in, sample, swap))
            for cue, swap in self._audited(sample.pixels.shape[2:])
            if sample.allows(swap) and swap.needs != "marks"  # those are chosen by the model's answers
        ]

    def _plan(self, bench: Bench, cue: Cue, uses_teacher: bool) -> Schedule:
        """Each image's donors come from the smallest part of the set that holds it, so that few images are touched."""
        usual = self.sample_size(bench.predictor.classifier.preprocess.shape)
        truth, parts, most = bench.seen.truth[bench.order], [usual], None
        if not self.images:  # the rest of the set serves a cue that the sample does not settle
            if uses_teacher and bench.sample.sight is not None:
                usual = min(usual, FITTED_ON)
                parts = [usual, most := 2 * usual]
            parts.append(len(truth))
        pairs = np.empty((0, 3), np.int64)
        for further in (choose_donors(truth[:size], bench.sample.seed) for size in parts):
            pairs = np.vstack([pairs, further[~np.isin(further[:, 0], pairs[:, 0])]])
        may_stop = self.stop and not self.images and cue.name not in self.whole
        return Schedule(pairs, _FIRST if may_stop else usual, usual, most)

    def examine(self, bench: Bench, spec: str) -> Json:
        seen, findings, spared = bench.seen, dict[str, Finding](), None
        bench = bench.quickened(may_round=True)  # the rounding is in both terms of an effect
        classes = dict.fromkeys([*seen.classes, *(stratum.label for stratum in seen.absent_in())], Effect())
        for cue, swap in self._audited(bench.sample.pixels.shape[2:]):
            finding = blank_finding(cue, swap, bench.predictor.classifier.history)
            if is_possible := bench.sample.allows(swap):
                plan, finding = cache(partial(self._plan, bench, cue)), finding.replacing(per_class=classes)
                test = CueTest(bench, finding, f"{spec}/{cue.name}", plan, swap, None if cue.carries_object else spared)
                finding = swap.examine(test, swap) if len(test.schedule.pairs) else finding
                spared = spared or test.spared
            # A swap of the user's own that changes nothing may well be at fault, so it passes no gate.
            is_absent = finding.changes_too_little and finding.status is Status.UNTESTED and cue.name in CUES
            is_too_small = not is_possible and min(bench.sample.pixels.shape[2:]) < LEAST_SIDE
            finding = with_needs(finding.replacing(applies=not (is_absent or is_too_small)), is_possible)
            if whole := findings.get(cue.part_of):
                finding = with_needs(whole.replacing(parts=(*whole.parts, finding)))
            findings[finding.cue] = finding
        return findings

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        return figures_of(self._audited(scope.shape[1:]), spec, scope)

    @staticmethod
    def across(probes: Mapping[str, Probe], scope: Scope) -> Iterator[Figure]:
        if not any(isinstance(probe, Reliance) for probe in probes.values()):
            yield from (constant((ROOT,), None), constant((SHORTCUTS,), Shortcuts().to_json()))


def with_cues(probes: Mapping[str, Probe], cues: Iterable[Cue]) -> dict[str, Probe]:
    """The same probes, with those cues in place of the built-in ones or beside them."""
    probes = {spec: replace(one) if isinstance(one, Reliance) else one for spec, one in probes.items()}
    chosen = {cue.name: cue for cue in cues if cue is not CUES.get(cue.name)}
    for probe in probes.values():
        if isinstance(probe, Reliance):
            object.__setattr__(probe, "chosen", chosen)
    return probes
