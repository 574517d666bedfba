"""What can be known of an audit, and refused, before any image is decoded."""

from collections.abc import Mapping

from skindeep.core.options import Columns
from skindeep.data.imageset import ImageSet
from skindeep.measure.groups import group_values
from skindeep.measure.metrics import Contents, Scope
from skindeep.measure.observations import MAIN
from skindeep.measure.survey import adopt_names, match_to, output_names
from skindeep.models.classifier import Classifier


def columns_in(shift: ImageSet, columns: Columns) -> Columns:
    """A shift comes from elsewhere, and need not have the columns of DATA."""
    subject = columns.subject if columns.subject and shift.has_column(columns.subject) else None
    return Columns([name for name in columns.groups if shift.has_column(name)], subject)


def planned(classifier: Classifier, sets: Mapping[str, ImageSet], columns: Columns) -> tuple[Classifier, Scope]:
    """Match all known labels and read the columns. The classifier comes back with any names that it borrowed."""
    contents = {}
    for name, images in sets.items():
        known, asked = images.labels, columns if name == MAIN else columns_in(images, columns)
        match = match_to(classifier, images, known or [])
        classifier = adopt_names(classifier, match)
        if known:
            labels = [str(label) for label in match.outputs]
        else:  # a Dataset may turn out to have any of these
            labels = [*output_names(classifier), *map(str, range(classifier.outputs)), *(images.source.order or ())]
            labels = list(dict.fromkeys(labels))
        groups: dict[str, Mapping[str, list[str]]] = {}
        for column in asked.groups:
            values = group_values(column, images.column(column)).tolist()
            groups[column] = cells = {value: [] if known else labels for value in values}
            for value, label in dict.fromkeys(zip(values, known or (), strict=False)):
                cells[value].append(str(label))
        if asked.subject:
            images.subjects(asked.subject)
        contents[name] = Contents(labels, groups)
    return classifier, Scope(classifier.preprocess.shape, classifier.history, contents, sets[MAIN].has_masks)
