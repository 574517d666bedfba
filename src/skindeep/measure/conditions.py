"""The figures that the clean set, each shift and each probe's condition have in common."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from skindeep.core.rules import COUNT
from skindeep.display.units import AREA, POINTS
from skindeep.measure import scores
from skindeep.measure.metrics import Fact, Figure, Metric, Path
from skindeep.measure.observations import CLEAN, Observations

SCORES = {"balanced_accuracy": "balanced accuracy", "auroc": "AUROC", "ece": "calibration error"}


def accuracy_figures(path: Path, condition: str, label: str | None = None) -> Iterator[Metric]:
    accuracy, drop = (partial(score, condition=condition, label=label) for score in (scores.accuracy, scores.drop))
    yield Metric((*path, "accuracy"), accuracy)
    if condition != CLEAN:
        yield Metric((*path, "drop"), drop, POINTS, -1)


def condition_figures(path: Path, condition: str, title: str = "", meaning: str = "") -> Iterator[Metric]:
    """They share their title, as the cells of one row."""
    for metric in (
        *accuracy_figures(path, condition),
        Metric((*path, "balanced_accuracy"), partial(scores.balanced_accuracy, condition=condition)),
        Metric((*path, "auroc"), partial(scores.auroc, condition=condition), AREA),
        Metric((*path, "ece"), partial(scores.calibration_error, condition=condition), direction=-1),
    ):
        yield replace(metric, title=title, meaning=meaning)


def class_figures(path: Path, label: str) -> Iterator[Figure]:
    yield Fact((*path, "images"), partial(_images, label), COUNT)
    yield from accuracy_figures(path, CLEAN, label)
    yield Metric((*path, "recall"), partial(scores.accuracy, label=label), population=f"the class {label}")
    yield Metric((*path, "precision"), partial(scores.precision, label=label))
    yield Metric((*path, "specificity"), partial(scores.specificity, label=label))


def _images(label: str, seen: Observations) -> int:
    return len(seen.classes[label])
