"""Which images count as new to the model.

Equal pixels and equal subjects are facts, and such images are left out. A likeness is a guess, so a set with
look-alikes is measured with them and without.
"""

from dataclasses import dataclass, replace

import numpy as np

from skindeep.copies import match_hashes
from skindeep.core.pseudonyms import TrainingSubjects
from skindeep.measure import scores
from skindeep.measure.observations import Observations
from skindeep.measure.survey import Survey


@dataclass(frozen=True)
class HeldOut:
    whole: Survey
    rest: Survey | None = None  # without its look-alikes, if it has some and other images too
    left_out: int = 0
    seen_in_training: bool = False  # all were, so none is left out
    leads_with_rest: bool = False

    @property
    def look_alikes(self) -> int:
        return int(self.whole.seen.is_look_alike.sum())

    @property
    def lead(self) -> Survey:
        """The one on which the model does worse."""
        return self.rest if self.rest and self.leads_with_rest else self.whole

    @property
    def other(self) -> Survey:
        return self.rest if self.rest and not self.leads_with_rest else self.whole

    def observations(self) -> Observations:
        """The clean answers to every image, and all that was tried on those that lead."""
        return self.whole.seen.with_part(self.lead.seen) if self.leads_with_rest else self.whole.seen


def held_out(part: Survey, hashes: np.ndarray | None, subjects: TrainingSubjects | None, column: str | None) -> HeldOut:
    """`hashes` and `subjects` are those of the model's training images, and `column` has the set's own subjects."""
    equal = alike = np.zeros(len(part.seen), bool)
    if hashes is not None:
        matches = match_hashes(part.reader.signatures, hashes)
        equal, alike = matches.equal, matches.alike
    if subjects and column:
        ids = part.reader.subjects(column)
        equal, alike = equal | np.isin(ids, list(subjects.certain)), alike | np.isin(ids, list(subjects.possible))
    if equal.all():
        return HeldOut(part, seen_in_training=True)
    whole, alike = replace(part, seen=replace(part.seen, look_alikes=alike)).only(~equal), alike[~equal]
    if alike.all() or not alike.any():
        return HeldOut(whole, left_out=int(equal.sum()))
    rest = whole.only(~alike)
    score = scores.balanced_accuracy if scores.balanced_accuracy(rest.seen).value is not None else scores.accuracy
    is_lower = (score(rest.seen).value or 0) < (score(whole.seen).value or 0)
    return HeldOut(whole, rest, int(equal.sum()), leads_with_rest=is_lower)
