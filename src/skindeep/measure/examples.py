"""What an audit shows of each set beyond its figures: the worst class's errors, the slices, and words for them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from skindeep.core.folders import Json
from skindeep.cues.finding import Finding, Status
from skindeep.cues.wording import cue_of
from skindeep.data.reader import to_float
from skindeep.measure import scores
from skindeep.measure.describing import SHOWN, Describer
from skindeep.measure.gallery import Gallery
from skindeep.measure.observations import CLEAN
from skindeep.measure.slices import Slice, find_slices
from skindeep.measure.survey import Survey
from skindeep.models.teacher import Teacher

_PICTURES, _DESCRIBED_CLASSES = 4, 8


def _pictures(part: Survey, rows: np.ndarray, gallery: Gallery) -> list[Json]:
    seen, images = part.seen, (image for batch in part.pixels(rows) for image in to_float(batch))
    answers = (seen.output_names[output] for output in seen.under(CLEAN).outputs[rows])
    return [
        {"path": seen.names[row], "label": seen.labels[row], "prediction": answer, "original": gallery.save(image)}
        for row, answer, image in zip(rows, answers, images, strict=True)
    ]


def worst_class(part: Survey, gallery: Gallery) -> Json:
    """By the upper end of its recall's interval, so that a class of two images does not lead."""
    seen = part.seen
    label = min(seen.classes, key=lambda name: scores.accuracy(seen, label=name).estimate(seen.subjects).high or 0)
    rows = part.shuffled(seen.classes[label])
    return {"label": label, "wrong": _pictures(part, rows[seen.correct(rows=rows) == 0][: 2 * _PICTURES], gallery)}


def slices_of(surveys: Mapping[str, Survey], teacher: Teacher, describer: Describer | None, gallery: Gallery) -> Json:
    """`slices` and `unsearched_classes` of audit.json. It also notes them in the observations."""
    searches = {
        name: find_slices(part.seen, part.order, part.pixels, teacher, len(surveys)) for name, part in surveys.items()
    }
    found = [(name, one) for name, search in searches.items() for one in search.slices]
    entries = []
    for place, (name, one) in enumerate(sorted(found, key=lambda item: item[1].accuracy.high or 0)):
        part = surveys[name]
        part.seen.slices[place] = one
        entries.append({"shift": name, **_entry(one, part, describer, gallery)})
    unsearched = [{"shift": name, "label": label} for name, search in searches.items() for label in search.unsearched]
    return {"slices": entries, "unsearched_classes": unsearched}


def _entry(one: Slice, part: Survey, describer: Describer | None, gallery: Gallery) -> Json:
    correct, others = part.seen.correct, part.shuffled(one.others)
    groups = (part.shuffled(one.rows), others)
    return {
        "label": one.label,
        "images": len(one.rows),
        "accuracy": one.accuracy.to_json(),
        "others": {"images": len(one.others), "accuracy": one.others_accuracy.to_json()},
        "description": describer and describer.describe(*(describer.embed(part.pixels(x[:SHOWN])) for x in groups)),
        "wrong": _pictures(part, one.rows[correct(rows=one.rows) == 0][:_PICTURES], gallery),
        "right": _pictures(part, others[correct(rows=others) == 1][:_PICTURES], gallery),
    }


def described(findings: Mapping[str, Finding], part: Survey, describer: Describer) -> dict[str, Finding]:
    """With what each flagged cue looks like in a class, as against the others."""
    seen = part.seen

    @cache
    def embedded(label: str) -> np.ndarray:
        return describer.embed(part.pixels(part.shuffled(seen.classes[label])[:SHOWN]))

    def in_words(finding: Finding) -> Finding:
        classes = dict(finding.per_class)
        if finding.status is Status.FLAGGED and (families := cue_of(finding).described_by):
            labels = sorted(seen.classes, key=lambda label: -classes[label].size)[:_DESCRIBED_CLASSES]
            for label in labels:
                others = np.concatenate([embedded(other) for other in labels if other != label])
                words = describer.describe(embedded(label), others, families)
                classes[label] = classes[label].replacing(description=words)
        return finding.replacing(per_class=classes)

    return {name: in_words(finding) for name, finding in findings.items()}
