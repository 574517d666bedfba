"""What every cue does: tell the label from its traits alone, grade the result, and explain it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.cues.traits import RAREST, Trait
from skindeep.display.wording import listing
from skindeep.scanning.learner import KernelMap, Learner, cross_validate, discriminate
from skindeep.scanning.marks import (
    FALSE_ALARMS,
    Bars,
    Grade,
    Mark,
    chance_of_at_least,
    class_list,
    find_marks,
    sentence,
    sides,
)
from skindeep.scanning.results import ClassFinding, CueFinding, Status, Transfer
from skindeep.scanning.sample import Sample
from skindeep.scanning.scores import Score, score

_WEAK_LIFT = 0.05
_SUSPECT_FROM = 20  # images of a class
_FURTHER_CAUSES = 3
_CHUNK = 256


def in_chunks(images: np.ndarray) -> Iterator[np.ndarray]:
    """So that work in floats stays small."""
    return (images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK))


def score_of(traits: list[Trait], sample: Sample) -> Score:
    predicted = cross_validate(discriminate, KernelMap(traits)(traits), sample.classes, sample.folds)
    return score(predicted, sample.classes, sample.units)


class Cue:
    """A cue as it is in one sample."""

    title: str
    bars: Bars
    advice: str
    carries_object = False
    caption = "examples"  # what `isolate` shows
    learner: Learner = staticmethod(discriminate)

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    def measure(self, sample: Sample) -> list[Trait]:
        """The traits of this sample's images, or of another set's."""
        raise NotImplementedError

    def notes(self) -> Iterable[str]:
        """What was left out, or could not be tested."""
        return ()

    def descriptions(self) -> list[str] | None:
        """Each image's value in words, for a cue that no picture shows."""
        return None

    def isolate(self, images: np.ndarray) -> np.ndarray:
        """Pictures of the cue in these images of the sample."""
        return self.sample.thumbnails[images]

    def inputs(self, traits: list[Trait]) -> np.ndarray:
        return self._kernel_map(traits)

    @cached_property
    def _kernel_map(self) -> KernelMap:
        return KernelMap(self.traits)

    @cached_property
    def traits(self) -> list[Trait]:
        return self.measure(self.sample)

    @cached_property
    def is_constant(self) -> bool:
        return all((trait.values == trait.values[0]).all() for trait in self.traits)

    @cached_property
    def marks(self) -> list[Mark]:
        can_show_one = np.bincount(self.sample.classes).max() >= RAREST
        return find_marks(self.traits, self.sample, self.bars) if can_show_one else []

    @cached_property
    def _predicted(self) -> np.ndarray:
        return cross_validate(self.learner, self.inputs(self.traits), self.sample.classes, self.sample.folds)

    @cached_property
    def score(self) -> Score | None:
        sample = self.sample
        if not len(sample.tested):
            return None
        if self.is_constant:
            return Score.at_chance(sample.tested)
        return score(self._predicted, sample.classes, sample.units)

    @cached_property
    def finding(self) -> CueFinding:
        marked = [mark.owner for mark in self.marks if mark.flags]
        flagged = list(dict.fromkeys([*marked, *self._recognized()]))
        status, names, found = self._status(bool(flagged)), self.sample.class_names, self.score
        recalls, typical = found.recalls if found else {}, self._typical()
        near_misses = (sentence(mark, self.sample) for mark in [*self._suspects, *self._notable])
        sentences = self._explanation() if status is Status.FLAGGED else near_misses
        return CueFinding(
            self.title,
            self.carries_object,
            status,
            found.estimate if found else Estimate(),
            found.at_lift(self.bars.lift) if found else None,
            {name: ClassFinding(recalls.get(n), n in flagged, typical.get(n)) for n, name in enumerate(names)},
            [names[number] for number in flagged],
            next(sentences, None),
            list(islice(sentences, _FURTHER_CAUSES if status is Status.FLAGGED else 0)),
            self.advice if status is Status.FLAGGED else None,
            list(self.notes()),
        )

    def _recognized(self) -> list[int]:
        """Classes that the learner tells from the rest, even if no single trait does."""
        if self.score is None or self.is_constant:
            return []
        sample, found = self.sample, []
        images = sample.independent[sample.folds[sample.independent] >= 0]
        for number, recall in sorted(self.score.recalls.items(), key=lambda item: -item[1]):
            if recall < self.bars.gap:
                break
            named, own = self._predicted == number, sample.classes == number
            gap = recall - np.delete(np.bincount(sample.classes, named) / np.bincount(sample.classes), number).max()
            hits, size, answers = (mask[images].sum() for mask in (named & own, own, named))
            chance = chance_of_at_least(hits, size, answers, len(images)) * len(sample.tested)
            # Predictions from shared folds are not independent, so the test is held to a tenth of the level.
            if gap >= self.bars.gap and chance <= FALSE_ALARMS / 10:
                found.append(number)
        return found

    def _status(self, marks_a_class: bool) -> Status:
        found = self.score
        if marks_a_class or (found and found.lift >= self.bars.lift and found.beats_chance):
            return Status.FLAGGED
        if found is None:
            return Status.UNTESTED
        if found.lift_of(found.estimate.high) >= self.bars.lift or self._suspects:
            return Status.UNDECIDED
        is_weak = self._notable or (found.beats_chance and found.lift >= _WEAK_LIFT)
        return Status.WEAK if is_weak else Status.CLEAR

    @property
    def _notable(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.certain and mark.grade is Grade.NOTABLE and not self.carries_object]

    @property
    def _suspects(self) -> list[Mark]:
        """Marks that set a class wholly apart, on too few subjects to rule out chance."""
        sizes = np.bincount(self.sample.classes)
        return [m for m in self.marks if not m.certain and m.gap == 1 and sizes[m.owner] >= _SUSPECT_FROM]

    def _explanation(self) -> Iterator[str]:
        """Of a flag: a sentence for each mark that adds a class or a topic."""
        certain = [mark for mark in self.marks if mark.certain]
        telling, told = [mark for mark in certain if mark.flags], set[tuple[int, str]]()
        # Failing those, the best on the cue's first topic, which is its plainest.
        hints = sorted(certain, key=lambda mark: (mark.trait.topic == self.traits[0].topic, mark.gap))
        for mark in telling or hints[-1:]:
            if (mark.owner, mark.trait.topic) not in told:
                yield sentence(mark, self.sample)
                fewer, more = sorted(sides(mark, self.sample), key=len)
                covered = [*fewer, *more] if len(fewer) == len(more) else fewer
                told |= {(number, mark.trait.topic) for number in [mark.owner, *covered]}
        if not telling and self.score:
            best = sorted(self.score.recalls.items(), key=lambda item: -item[1])[:3]
            shares = [f"{recall:.0%} of {class_list([number], self.sample)}" for number, recall in best]
            yield f"A small learner that sees nothing else recognizes {listing(shares)}."

    def _typical(self) -> dict[int, str]:
        if (descriptions := self.descriptions()) is None:
            return {}
        tallies = [Counter[str]() for _ in self.sample.class_names]
        for number, text in zip(self.sample.classes.tolist(), descriptions, strict=True):
            tallies[number][text] += 1
        return {
            number: "; ".join(f"{text} ({count / tally.total():.0%})" for text, count in tally.most_common(2))
            for number, tally in enumerate(tallies)
        }

    def transfer(self, other: Sample, classes: np.ndarray) -> Transfer:
        """`classes` numbers the other images' labels as this sample does, with -1 for those that it cannot test."""
        shared = np.unique(classes[classes >= 0])
        if len(shared) < 2:
            return Transfer(Estimate(), None)
        if self.is_constant:
            return Transfer(Score.at_chance(shared).estimate, None)
        known = np.isin(self.sample.classes, shared)
        rows, labels = self.inputs(self.traits)[known], self.sample.classes[known]
        predicted = self.learner(rows, labels, self.inputs(self.measure(other)))
        there = score(np.where(classes >= 0, predicted, -1), classes, other.units)
        # On the same classes, since the other set may lack those that the cue marks.
        here = score(
            cross_validate(self.learner, rows, labels, self.sample.folds[known]), labels, self.sample.units[known]
        )
        low, high = (there.lift_of(end) for end in (there.estimate.low, there.estimate.high))
        is_decided = self.finding.flagged and here.beats_chance and not low <= here.lift / 2 <= high
        return Transfer(there.estimate, low > here.lift / 2 if is_decided else None)
