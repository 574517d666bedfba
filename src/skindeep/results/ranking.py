"""Several audits in order, the best on the shifts first."""

from collections.abc import Sequence

from skindeep.core.estimate import Estimate
from skindeep.core.records import Record
from skindeep.measure.metrics import Path
from skindeep.measure.observations import CLEAN, MAIN
from skindeep.measure.statistics import mean_of_independent
from skindeep.results.comparison import NamedAudit, changes


class Place(Record):
    name: str
    score: float  # in its own audit
    behind: Estimate  # the best audit's score minus this one's, paired by image
    clearly_behind: bool


class Ranking(Record):
    score: str
    shifts: list[str]  # over which it is averaged; with none, it is that of the clean images
    audits: list[Place]


def rank(audits: Sequence[NamedAudit]) -> Ranking:
    """By the shifts that all have, and that none was trained on."""
    records = [audit.record for audit in audits]
    shifts = [
        name
        for name in records[0].shifts
        if all(name in record.shifts and not record.shifts[name].seen_in_training for record in records)
    ]
    scores = [[record.sets[name] for name in shifts or [MAIN]] for record in records]
    is_balanced = all(own.balanced_accuracy.value is not None for row in scores for own in row)
    score = "balanced_accuracy" if is_balanced else "accuracy"
    paths: set[Path] = {("shifts", name, score) for name in shifts} or {(CLEAN, score)}

    def gain(first: NamedAudit, last: NamedAudit) -> Estimate:
        found = [change.estimate() for change in changes(first, last) if change.metric.path in paths]
        return mean_of_independent(found) if all(one.interval for one in found) else Estimate()

    # Paired, since one audit may have left out images that another counts.
    best = max(audits, key=lambda audit: gain(audits[0], audit).value or 0)
    places = []
    for audit, row in zip(audits, scores, strict=True):
        behind = Estimate(0.0, 0.0, 0.0) if audit is best else gain(audit, best)
        mean = sum(getattr(own, score).value for own in row) / len(row)
        places.append(Place(name=audit.name, score=mean, behind=behind, clearly_behind=behind.sign > 0))
    places.sort(key=lambda place: (place.name != best.name, place.behind.value or 0))
    return Ranking(score=score, shifts=shifts, audits=places)
