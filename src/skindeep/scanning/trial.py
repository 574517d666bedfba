"""One cue, tried on one sample: how well it alone tells the label, its status, and why."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice

import numpy as np
from sklearn.base import clone

from skindeep.core.estimate import Estimate
from skindeep.core.names import name_key
from skindeep.cues.base import Cue, Scan, Seen
from skindeep.cues.features import Category, Feature
from skindeep.cues.finding import CLASS_THRESHOLD, Status, gravest, status_of
from skindeep.cues.sight import FITTED_ON
from skindeep.cues.views import ImageViews
from skindeep.display.wording import listing, percent, span
from skindeep.scanning.learner import LOOK_UP, RIDGE, Accuracy, KernelMap, cross_validate
from skindeep.scanning.results import ClassFinding, CueFinding, Transfer
from skindeep.scanning.sample import FEWEST_UNITS, FOLDS, MAX_CLASSES, ScanSample
from skindeep.scanning.statements import (
    ClassEffect,
    choose_statements,
    class_effects,
    class_list,
    judged,
    least_effect,
    measure_statement,
    sentence,
)

_ENOUGH = f"{FOLDS} images, from {FEWEST_UNITS} subjects or distinct pictures"
_MORE = "More images or subjects would settle it. If you gave --limit, raise it."
_COLUMN_THRESHOLD = 0.25  # as for the file: a site says nothing true about an image's class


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
    """`lacking` is why the cue cannot be seen at all."""

    learner = RIDGE

    def __init__(self, cue: Cue, sample: ScanSample, lacking: str = "") -> None:
        assert cue.scan is not None
        self.cue, self.scan, self.sample, self._lacking = cue, cue.scan, sample, lacking
        self._seen = Seen([]) if lacking else cue.scan.see(sample.views, sample.views)
        self._features = self._seen.features
        self._is_constant = all((one.values == one.values[0]).all() for one in self._features)

    @cached_property
    def _encoder(self) -> Callable[[list[Feature]], np.ndarray]:
        return KernelMap(self._features)

    def obstacles(self) -> Iterable[str]:
        """Why it cannot be tested."""
        return [self._lacking] if self._lacking else () if len(self.sample.tested) else coverage_notes(self.sample)

    @cached_property
    def finding(self) -> CueFinding:
        names = self.sample.class_names
        blank = CueFinding(
            title=self.cue.title,
            carries_object=self.cue.carries_object,
            kept=self.cue.kept,
            per_class=dict.fromkeys([*names, *self.sample.absent_classes], ClassFinding()),
            notes=[*self._seen.notes],
            needs=" ".join(self.obstacles()) or None,
        )
        if blank.needs:
            return blank
        accuracy, effects = self._measure()
        overall = status_of(accuracy.above_chance, self.scan.threshold)
        lacking = " ".join(self._doubts(accuracy, overall, _owners(effects, Status.UNDECIDED)))
        status = gravest([overall, Status.UNDECIDED if lacking else Status.CLEAR, *(one.bearing for one in effects)])
        causes = list(islice(self._causes(accuracy, effects, status), 4 if status.flagged else 1))
        classes, typical = dict.fromkeys(accuracy.recalls, Status.CLEAR), self._typical()
        for one in effects:
            classes[one.owner] = gravest([classes[one.owner], one.effect.status])
        per_class = {
            name: ClassFinding(
                accuracy=accuracy.recalls.get(n),
                flagged=classes.get(n, Status.UNTESTED).flagged,
                typical=typical.get(n),
            )
            for n, name in enumerate(names)
        }
        return blank.replacing(
            status=status,
            per_class=blank.per_class | per_class,
            balanced_accuracy=accuracy.balanced,
            threshold=accuracy.at(self.scan.threshold),
            flagged_classes=[names[number] for number in _owners(effects, Status.FLAGGED)],
            cause=causes[0] if causes else None,
            further_causes=causes[1:],
            advice=self.scan.advice if status.flagged and not self.cue.kept else None,
            needs=lacking if status is Status.UNDECIDED else None,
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
        predicted = cross_validate(self.learner, self._encoder(self._features), sample.classes, sample.folds)
        effects = list(class_effects(self._features, sample, self.scan.threshold))
        if not self.cue.carries_object:  # the learner's answer counts too, for a class that takes two features
            answers = {number: measure_statement(number, predicted == number, sample) for number in tested}
            effects += [judged(n, one, one.value or 0, self.scan.threshold) for n, one in answers.items()]
        return Accuracy.of(predicted, sample.classes, sample.units), sorted(effects, key=lambda one: -one.effect.size)

    def _doubts(self, accuracy: Accuracy, overall: Status, doubtful: list[int]) -> Iterator[str]:
        if not (self._is_constant and self.sample.is_whole and not self.sample.absent_classes):
            yield from coverage_notes(self.sample)
        more = f"The teacher sees at most {FITTED_ON} images of a scan." if self.scan.needs_teacher else _MORE
        if overall is Status.UNDECIDED:
            interval, threshold = span(accuracy.balanced.interval), percent(accuracy.at(self.scan.threshold))
            yield f"The 95% interval of balanced accuracy, {interval}, spans the threshold of {threshold}. {more}"
        elif doubtful:
            yield f"It may set {class_list(doubtful, self.sample)} apart. {more}"

    def _causes(self, accuracy: Accuracy, effects: list[ClassEffect], status: Status) -> Iterator[str]:
        """A sentence for each statement that adds a class or a topic. Failing those, the nearest miss."""
        owners = [] if status is Status.CLEAR else _owners(effects, status)
        # A statement that does not count is still worth a look, unless the cue carries the object.
        bar = 0 if status.flagged else 1 if self.cue.carries_object else CLASS_THRESHOLD
        hints = [one.owner for one in effects if status_of(one.effect.estimate, bar).flagged]
        topics = dict.fromkeys(one.topic for one in self._features if owners or hints)
        everything = np.arange(len(self.sample.classes))
        best = [
            choose_statements((t for t in self._features if t.topic == topic), self.sample, everything)
            for topic in topics
        ]
        chosen = [found[owner] for owner in dict.fromkeys(owners or hints[:1]) for found in best if owner in found]
        chosen.sort(key=lambda one: -round(one.effect, 1))
        telling = [
            one for one in chosen if owners and one.effect >= least_effect(one.feature.is_fact, self.scan.threshold)
        ]
        told = set[tuple[int, str]]()
        for statement in telling or [one for one in chosen[:1] if one.effect > 0]:
            if (statement.owner, statement.feature.topic) not in told:
                text, classes = sentence(statement, self.sample)
                told |= {(number, statement.feature.topic) for number in classes}
                yield text
        if status.flagged and not telling:
            recalls = sorted(accuracy.recalls.items(), key=lambda item: -item[1])[:3]
            shares = [f"{recall:.0%} of {class_list([number], self.sample)}" for number, recall in recalls]
            yield f"A small learner that sees nothing else recognizes {listing(shares)}."

    def _typical(self) -> dict[int, str]:
        if not (descriptions := self._seen.descriptions):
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
            return Transfer(needs=needs)
        # Only the shared classes, since the other set may lack those that the cue sets apart.
        known = np.isin(sample.classes, shared)
        inputs, labels = self._encoder(self._features)[known], sample.classes[known]
        asked = self._encoder(self.scan.see(other.views, sample.views).features)
        predicted = clone(self.learner).fit(inputs, labels).predict(asked)
        there = Accuracy.of(np.where(classes >= 0, predicted, -1), classes, other.units)
        if self.finding.status.flagged:
            answers = cross_validate(self.learner, inputs, labels, sample.folds[known])
            here = Accuracy.of(answers, labels, sample.units[known]).above_chance
            if here.sign > 0:
                works = status_of(there.above_chance, (here.value or 0) / 2).flagged
                return Transfer(balanced_accuracy=there.balanced, works=works, needs=_MORE if works is None else None)
        needs = "It is judged only for a cue that tells these classes apart in the data."
        return Transfer(balanced_accuracy=there.balanced, needs=needs)


def _owners(effects: list[ClassEffect], bearing: Status) -> list[int]:
    return list(dict.fromkeys(one.owner for one in effects if one.bearing is bearing))


class ColumnTrial(CueTrial):
    """A column of the data, such as the site or the scanner."""

    learner = LOOK_UP

    def __init__(self, column: str, sample: ScanSample) -> None:
        def see(views: ImageViews, known: ImageViews) -> Seen:
            values = np.where(views.columns[column] == "", "(empty)", views.columns[column])
            name = column.replace("{", "{{").replace("}", "}}")
            return Seen([Category(values, f"has {name} = {{}}")], descriptions=values.tolist())

        advice = (
            f"Whatever differs with {column} can stand in for the label. Collect every class at each of its values, or "
            "hold out whole values for testing. An audit with this --group gives the accuracy at each."
        )
        super().__init__(Cue(column, f"the column {column}", Scan(see, _COLUMN_THRESHOLD, advice)), sample)
        self._encoder = lambda features: np.array([[name_key(value)] for value in features[0].values.tolist()])

    def obstacles(self) -> Iterator[str]:
        yield from super().obstacles()
        values = self._seen.descriptions
        units = Counter(value for value, _ in set(zip(values, self.sample.units.tolist(), strict=True)))
        if 2 * sum(units[value] == 1 for value in values) > len(values):
            yield f"Most values of {self.cue.name} belong to one image or subject. It takes values that several share."
