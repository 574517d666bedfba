"""One cue, tried on one sample: how well it alone tells the label, its status, and why."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from skindeep.core.estimate import Estimate
from skindeep.core.names import name_key
from skindeep.cues.base import Cue
from skindeep.cues.finding import CLASS_MARGIN, Status, status_of
from skindeep.cues.sight import FITTED_ON
from skindeep.cues.traits import Category, Trait
from skindeep.display.wording import listing, percent, span
from skindeep.models.teacher import NoTeacher
from skindeep.scanning.learner import Accuracy, KernelMap, Learner, cross_validate, look_up, ridge
from skindeep.scanning.marks import (
    ClassEffect,
    choose_marks,
    class_effects,
    class_list,
    judged,
    least_effect,
    measure_mark,
    sentence,
)
from skindeep.scanning.results import ClassFinding, CueFinding, Transfer
from skindeep.scanning.sample import FEWEST_UNITS, FOLDS, MAX_CLASSES, ScanSample

_ENOUGH = f"{FOLDS} images, from {FEWEST_UNITS} subjects or distinct pictures"
_MORE = "More images or subjects would settle it. If you gave --limit, raise it."
_COLUMN_MARGIN = 0.25  # as for the file: a site says nothing true about an image's class


def coverage_notes(sample: ScanSample) -> Iterator[str]:
    """Which classes could not be tested. While there are any, no cue is clear."""
    if not len(sample.tested):
        yield f"There are too few images to test: it takes two classes that each have {_ENOUGH}."
    elif sample.small_classes:
        yield f"Too few images to test {listing(sample.small_classes)}: each class needs {_ENOUGH}."
    if sample.absent_classes:
        yield (
            f"No image of {listing(sample.absent_classes)} was tested. Repair unreadable files, raise any --limit, "
            f"and scan at most {MAX_CLASSES:,} classes at a time."
        )


class CueTrial:
    learner: Learner = staticmethod(ridge)

    def __init__(self, cue: Cue, sample: ScanSample) -> None:
        self.cue, self.sample = cue, sample
        self.title, self.margin, self.advice = cue.title, cue.scan_margin, cue.scan_advice

    def traits_of(self, sample: ScanSample) -> list[Trait]:
        return self.cue.features(sample.views, self.sample.views)

    def inputs_of(self, traits: list[Trait]) -> np.ndarray:
        return self._kernel_map(traits)

    def descriptions(self) -> list[str] | None:
        return self.cue.descriptions(self.sample.views)

    def obstacles(self) -> Iterable[str]:
        """Why it cannot be tested."""
        return () if len(self.sample.tested) else coverage_notes(self.sample)

    @cached_property
    def _traits(self) -> list[Trait]:
        return self.traits_of(self.sample)

    @cached_property
    def _kernel_map(self) -> KernelMap:
        return KernelMap(self._traits)

    @cached_property
    def _is_constant(self) -> bool:
        return all((trait.values == trait.values[0]).all() for trait in self._traits)

    @cached_property
    def finding(self) -> CueFinding:
        sample, names, notes = self.sample, self.sample.class_names, list(self.cue.notes(self.sample.views))
        if needs := " ".join(self.obstacles()):
            classes = dict.fromkeys(names, ClassFinding(None, None, None))
            return CueFinding(self.title, self.cue.carries_object, Status.UNTESTED, classes, notes=notes, needs=needs)
        accuracy, effects = self._measure()
        flagged, doubtful = (
            list(dict.fromkeys(effect.owner for effect in effects if effect.status is status))
            for status in (Status.FLAGGED, Status.UNDECIDED)
        )
        overall = status_of(accuracy.above_chance, self.margin)
        lacking = list(self._lacking(accuracy, overall, doubtful))
        status = Status.UNDECIDED if lacking else Status.CLEAR
        status = Status.FLAGGED if flagged or overall is Status.FLAGGED else status
        causes = list(islice(self._causes(accuracy, effects, status), 4 if status.flagged else 1))
        flags = dict.fromkeys(accuracy.recalls, False) | dict.fromkeys(doubtful) | dict.fromkeys(flagged, True)
        typical = self._typical()
        return CueFinding(
            self.title,
            self.cue.carries_object,
            status,
            {name: ClassFinding(accuracy.recalls.get(n), flags.get(n), typical.get(n)) for n, name in enumerate(names)},
            accuracy.balanced,
            accuracy.at(self.margin),
            [sample.class_names[number] for number in flagged],
            causes[0] if causes else None,
            causes[1:],
            self.advice if status.flagged else None,
            notes,
            " ".join(lacking) if status is Status.UNDECIDED else None,
        )

    def _measure(self) -> tuple[Accuracy, list[ClassEffect]]:
        """The largest effects come first."""
        sample, tested = self.sample, self.sample.tested.tolist()
        if self._is_constant:
            chance = 1 / len(tested)
            # Images outside the sample may differ, so there it has the interval of any constant answer.
            answer = np.where(np.isin(sample.classes, tested), tested[0], -1)
            guess = Accuracy.of(answer, sample.classes, sample.units).balanced
            exact = Estimate(chance, chance, chance)
            return Accuracy(exact if sample.is_whole else guess, dict.fromkeys(tested, chance)), []
        predicted = cross_validate(self.learner, self.inputs_of(self._traits), sample.classes, sample.folds)
        effects = list(class_effects(self._traits, sample, self.margin))
        if not self.cue.carries_object:  # there the learner's answer is a mark too, for a class that takes two traits
            answers = {number: measure_mark(number, predicted == number, sample) for number in tested}
            effects += [judged(n, one, one.value or 0, self.margin) for n, one in answers.items()]
        return Accuracy.of(predicted, sample.classes, sample.units), sorted(effects, key=lambda effect: -effect.size)

    def _lacking(self, accuracy: Accuracy, overall: Status, doubtful: list[int]) -> Iterator[str]:
        if not (self._is_constant and self.sample.is_whole and not self.sample.absent_classes):
            yield from coverage_notes(self.sample)
        if overall is Status.UNDECIDED:
            interval, threshold = span(accuracy.balanced.interval), percent(accuracy.at(self.margin))
            yield f"The 95% interval of balanced accuracy, {interval}, spans the threshold of {threshold}. {_MORE}"
        elif doubtful:
            yield f"It may set {class_list(doubtful, self.sample)} apart. {_MORE}"

    def _causes(self, accuracy: Accuracy, effects: list[ClassEffect], status: Status) -> Iterator[str]:
        """A sentence for each mark that adds a class or a topic. Failing those, the nearest miss."""
        owners = [effect.owner for effect in effects if effect.status is status and status is not Status.CLEAR]
        # A mark that does not count is still worth a look, unless the cue carries the object.
        bar = 0 if status.flagged else 1 if self.cue.carries_object else CLASS_MARGIN
        hints = [effect.owner for effect in effects if status_of(effect.estimate, bar).flagged]
        topics = dict.fromkeys(trait.topic for trait in self._traits if owners or hints)
        everything = np.arange(len(self.sample.classes))
        best = [
            choose_marks((t for t in self._traits if t.topic == topic), self.sample, everything) for topic in topics
        ]
        marks = [found[owner] for owner in dict.fromkeys(owners or hints[:1]) for found in best if owner in found]
        marks.sort(key=lambda mark: -round(mark.effect, 1))
        telling = [mark for mark in marks if owners and mark.effect >= least_effect(mark.trait.is_fact, self.margin)]
        told = set[tuple[int, str]]()
        for mark in telling or [mark for mark in marks[:1] if mark.effect > 0]:
            if (mark.owner, mark.trait.topic) not in told:
                text, classes = sentence(mark, self.sample)
                told |= {(number, mark.trait.topic) for number in classes}
                yield text
        if status.flagged and not telling:
            recalls = sorted(accuracy.recalls.items(), key=lambda item: -item[1])[:3]
            shares = [f"{recall:.0%} of {class_list([number], self.sample)}" for number, recall in recalls]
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

    def transfer(self, other: ScanSample, classes: np.ndarray) -> Transfer:
        """`classes` numbers the other images' labels as this sample does, with -1 for those that it cannot test."""
        sample, shared = self.sample, np.unique(classes[classes >= 0])
        if needs := " ".join(self.obstacles()) or (len(shared) < 2 and "The sets must share two tested classes."):
            return Transfer(Estimate(), None, needs)
        # Only the shared classes, since the other set may lack those that the cue marks.
        known = np.isin(sample.classes, shared)
        inputs, labels = self.inputs_of(self._traits)[known], sample.classes[known]
        predicted = self.learner(inputs, labels, self.inputs_of(self.traits_of(other)))
        there = Accuracy.of(np.where(classes >= 0, predicted, -1), classes, other.units)
        if self.finding.status.flagged:
            answers = cross_validate(self.learner, inputs, labels, sample.folds[known])
            here = Accuracy.of(answers, labels, sample.units[known]).above_chance
            if here.sign > 0:
                works = status_of(there.above_chance, (here.value or 0) / 2).flagged
                return Transfer(there.balanced, works, _MORE if works is None else None)
        return Transfer(there.balanced, None, "It is judged only for a cue that tells these classes apart in the data.")


class TaughtTrial(CueTrial):
    """A cue that rests on what the teacher finds, in a smaller sample."""

    def __init__(self, cue: Cue, whole: ScanSample, taught: ScanSample | NoTeacher) -> None:
        super().__init__(cue, whole if isinstance(taught, NoTeacher) else taught)
        self._names, self._taught = whole.class_names, taught

    def obstacles(self) -> Iterable[str]:
        if isinstance(self._taught, NoTeacher):
            return [f"That takes a teacher, and {self._taught.reason}."]
        return super().obstacles()

    @cached_property
    def finding(self) -> CueFinding:
        found = super().finding
        classes = dict.fromkeys(self._names, ClassFinding(None, None, None)) | found.per_class
        needs = found.needs and found.needs.replace(_MORE, f"The teacher sees at most {FITTED_ON} images of a scan.")
        return replace(found, per_class=classes, needs=needs)


class ColumnTrial(CueTrial):
    """A column of the data, such as the site or the scanner."""

    learner = staticmethod(look_up)

    def __init__(self, column: str, sample: ScanSample) -> None:
        self.cue, self.sample, self._column = Cue(), sample, column
        self.title, self.margin = f"the column {column}", _COLUMN_MARGIN
        self.advice = (
            f"Whatever differs with {column} can stand in for the label. Collect every class at each of its values, or "
            "hold out whole values for testing. An audit with this --group gives the accuracy at each."
        )

    def traits_of(self, sample: ScanSample) -> list[Trait]:
        values, name = sample.groups[self._column], self._column.replace("{", "{{").replace("}", "}}")
        return [Category(np.where(values == "", "(empty)", values), f"has {name} = {{}}")]

    def inputs_of(self, traits: list[Trait]) -> np.ndarray:
        return np.array([[name_key(value)] for value in traits[0].values.tolist()])

    def descriptions(self) -> list[str]:
        return self._traits[0].values.tolist()

    def obstacles(self) -> Iterator[str]:
        yield from super().obstacles()
        values = self._traits[0].values.tolist()
        units = Counter(value for value, _ in set(zip(values, self.sample.units.tolist(), strict=True)))
        if 2 * sum(units[value] == 1 for value in values) > len(values):
            yield f"Most values of {self._column} belong to one image or subject. It takes values that several share."
