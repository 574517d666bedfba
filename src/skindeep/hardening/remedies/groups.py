"""Drawing each pair of a class and a group equally often. Without a column, slices reveal the groups."""

from collections import Counter
from dataclasses import replace

import numpy as np

from skindeep.data.imageset import ImageSet
from skindeep.data.reader import Reader
from skindeep.display.wording import listing
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.measure.groups import LEAST_IMAGES
from skindeep.measure.inferred_groups import inferred_group
from skindeep.measure.observations import MAIN, rows_by_value
from skindeep.measure.slices import appearance
from skindeep.measure.survey import match_to
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import Teacher
from skindeep.results.comparison import NamedAudit

_OF_OTHER_CLASSES = 2000  # images that the teacher sees, beside all those of a class with a slice


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    refit = {"fit_head": True}  # on an even draw, as in Kirichenko et al. (2023)
    if known := tuple(filter(case.training.has_column, case.exam.columns.groups)):
        reason = f"Each pair of a class and a {listing(known)} is drawn equally often."
        return so_far.because(reason, groups=known, settings=refit)
    if isinstance(case.teacher, Teacher) and (found := _inferred_rows(before, case.start, case.training, case.teacher)):
        reason = f"In {listing([*found])}, the group behind a slice is drawn as often as the rest."
        return so_far.because(reason, slices=[row for rows in found.values() for row in rows], settings=refit)
    return None


def _inferred_rows(audit: NamedAudit, start: Classifier, images: ImageSet, teacher: Teacher) -> dict[str, list[int]]:
    """For each class, the rows of its training images in a group that a slice of the clean audited images reveals."""
    seen, labels = audit.sets[MAIN], images.labels or [item.label for item in images]
    outputs = match_to(start, images, labels).outputs
    classes = np.array([outputs[label] for label in labels])
    slices = {own: one for one in seen.slices.values() if (own := int(seen.truth[one.rows[0]])) in classes}
    if not slices:
        return {}
    is_shown, random = np.isin(classes, list(slices)), np.random.default_rng(audit.record.seed)
    is_shown[random.permutation(np.flatnonzero(~is_shown))[:_OF_OTHER_CLASSES]] = True
    reader = Reader(replace(images, rows=images.rows[is_shown]), start.preprocess)
    features = np.concatenate([appearance(teacher, part.pixels) for part in reader.batches(64, "Looking for slices")])
    is_read = np.isin(images.rows, reader.rows)
    rows, classes, names = images.rows[is_read], classes[is_read], np.array(labels, str)[is_read]
    inside = inferred_group(features, classes, {own: one.resemblance(features) for own, one in slices.items()})
    sizes = Counter(map(str, labels))
    found = {str(names[own[0]]): rows[own[inside[own]]].tolist() for own in rows_by_value(names)}
    return {name: part for name, part in found.items() if LEAST_IMAGES <= len(part) <= sizes[name] - LEAST_IMAGES}


REMEDY = Remedy("even groups", _add)
