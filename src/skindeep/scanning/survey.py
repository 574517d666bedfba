"""Every cue of one image set."""

from collections.abc import Iterable, Mapping

import numpy as np

from skindeep.core.folders import Json
from skindeep.core.messages import each_warning_once
from skindeep.core.options import Columns
from skindeep.core.rules import SHARE
from skindeep.cues import CUES
from skindeep.cues.base import Cue
from skindeep.cues.finding import Status
from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.display.wording import counted
from skindeep.models.teacher import TURNED_OFF, NoTeacher
from skindeep.scanning.no_object import middle_tells_more, without_object
from skindeep.scanning.results import CueScan, Sampled
from skindeep.scanning.sample import POOL, Ranking, ScanSample, rank, read_sample
from skindeep.scanning.taught import Taught
from skindeep.scanning.trial import ColumnTrial, CueTrial, coverage_notes

_GROWTH = 4  # which halves an interval


def scanned_cues(cues: Mapping[str, Cue]) -> dict[str, Cue]:
    return {name: cue for name, cue in cues.items() if cue.scan}


class Trials:
    def __init__(
        self, sample: ScanSample, taught: ScanSample | NoTeacher = TURNED_OFF, cues: Mapping[str, Cue] = CUES
    ) -> None:
        self.sample, self._taught, self._asked = sample, taught, cues
        self.cues = {name: self._trial(cue) for name, cue in scanned_cues(cues).items()}
        self.groups: dict[str, CueTrial] = {name: ColumnTrial(name, sample) for name in sample.views.columns}

    def _trial(self, cue: Cue) -> CueTrial:
        if not (cue.scan and cue.scan.needs_teacher):
            return CueTrial(cue, self.sample)
        if isinstance(self._taught, NoTeacher):
            return CueTrial(cue, self.sample, f"That takes a teacher, and {self._taught.reason}.")
        return CueTrial(cue, self._taught)

    def settled(self, ranking: Ranking, columns: Columns) -> "Trials":
        """The same on more images, for as long as a cue is undecided and the set has more."""
        trials, size = self, ranking.size
        while size < min(len(ranking.rows), POOL) and trials._wants_images():
            size = min(_GROWTH * size, POOL)
            with each_warning_once(never=[""]):
                sample, _ = read_sample(ranking, size, columns, "Scanning more images")
            trials = Trials(sample, self._taught, self._asked)
        return trials

    def _wants_images(self) -> bool:
        # A class that has run out of images limits every interval, however many the others give.
        sizes = np.bincount(self.sample.classes)
        is_even = not self.sample.absent_classes and _GROWTH * sizes.min() >= sizes.max()
        trials = [one for one in (*self.cues.values(), *self.groups.values()) if not one.scan.needs_teacher]
        return is_even and any(trial.finding.status is Status.UNDECIDED and not trial.cue.kept for trial in trials)

    def result(self) -> CueScan:
        sample, notes = self.sample, list(coverage_notes(self.sample))
        if look_alikes := int(sample.look_alikes.sum()):
            notes.append(
                f"{counted(look_alikes, 'image')} are near-copies that make up over a third of a class. They count as "
                "separate images, so the intervals are too narrow."
            )
        sampled = Sampled(
            images=len(sample.classes),
            independent=len(set(sample.units.tolist())),
            untested_classes=[*sample.small_classes, *sample.absent_classes],
            notes=notes,
        )
        cues, groups = ({name: trial.finding for name, trial in kind.items()} for kind in (self.cues, self.groups))
        no_object = not (isinstance(self._taught, NoTeacher) or self._taught.has_object or middle_tells_more(sample))
        for name in (name for name in cues if no_object and self._asked[name].presumes_object):
            cues[name] = without_object(name, cues[name])
        chance = 1 / (len(sample.tested) or len(sample.class_names))
        return CueScan(chance=chance, cues=cues, groups=groups, sample=sampled, no_object=no_object)


def cue_outline(cues: Mapping[str, Cue], groups: Iterable[str]) -> Json:
    """The figures of a `CueScan` that a rule may name."""
    cue = {"balanced_accuracy": SHARE.with_interval(), "flagged": SHARE}
    return {"chance": SHARE, "cues": dict.fromkeys(scanned_cues(cues), cue), "groups": dict.fromkeys(groups, cue)}


def scan_cues(
    images: ImageSet,
    columns: Columns,
    seed: int,
    read: Reader | None = None,
    taught: Taught | NoTeacher = TURNED_OFF,
    cues: Mapping[str, Cue] = CUES,
) -> CueScan:
    """The cues alone, in silence. `read`, a finished pass over `images`, spares another to choose the sample."""
    ranking = rank(images, seed, read=read)
    with each_warning_once(never=[""]):
        sample, _ = read_sample(ranking, ranking.size, columns)
    seen = taught if isinstance(taught, NoTeacher) else taught.sample(sample)
    return Trials(sample, seen, cues).settled(ranking, columns).result()
