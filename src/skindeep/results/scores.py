"""The scores of one image set: overall, by class and by group."""

from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.records import IfAny, Record
from skindeep.core.rules import COUNT


class Figures(Record):
    """Keeps the figures that it does not name, such as a probe's own."""

    model_config = ConfigDict(extra="allow")
    needs: IfAny[str] = None  # why some are null, and what would settle them


class Accuracy(Figures):
    """JSON has this one as a plain number, with `interval` beside it."""

    accuracy: Estimate

    @model_validator(mode="before")
    @classmethod
    def _joined(cls, stored: Any) -> Any:
        if not isinstance(stored, dict) or "interval" not in stored:
            return stored
        rest = {key: value for key, value in stored.items() if key != "interval"}
        return rest | {"accuracy": Estimate.at(stored, "accuracy")}

    @model_serializer(mode="wrap")
    def _apart(self, serialize: SerializerFunctionWrapHandler) -> Json:
        return {**serialize(self), "accuracy": self.accuracy.value, "interval": self.accuracy.interval}


class CalibrationBin(Record):
    images: int
    confidence: float | None
    accuracy: float | None


class Scores(Accuracy):
    balanced_accuracy: Estimate = Estimate()
    auroc: Estimate = Estimate()
    ece: Estimate = Estimate()
    confusion: dict[str, dict[str, int]] = {}
    reliability: list[CalibrationBin] = []


class ClassScores(Accuracy):
    images: int
    precision: Estimate = Estimate()
    specificity: Estimate = Estimate()
    probes: IfAny[dict[str, Accuracy]] = None


class CellScores(Figures):
    images: int
    too_small: bool
    accuracy: Estimate


class ValueScores(CellScores):
    balanced_accuracy: Estimate
    per_class: dict[str, CellScores]


class WorstCell(Record):
    """With the interval of the minimum."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    value_name: str | None = None
    label: str | None = None
    images: int = 0
    too_small: bool = False


class Cell(NamedTuple):
    value: str
    label: str
    scores: CellScores


class Grouping(Figures):
    values: dict[str, ValueScores]
    worst: WorstCell

    @property
    def weakest_values(self) -> list[Cell]:
        return sorted((Cell(value, "", own) for value, own in self.values.items()), key=_weakness)

    @property
    def weakest_cells(self) -> list[Cell]:
        cells = (Cell(value, *cell) for value, own in self.values.items() for cell in own.per_class.items())
        return sorted(cells, key=_weakness)

    def worst_of_all(self) -> WorstCell:
        """Format 2 passed over the small cells."""
        cells = self.weakest_cells
        (value, label, worst), low = cells[0], min(cell.scores.accuracy.low or 0 for cell in cells)
        about = {"value_name": value, "label": label, "images": worst.images, "too_small": worst.too_small}
        return WorstCell.model_validate(worst.accuracy._replace(low=low).to_json() | about)


def _weakness(cell: Cell) -> tuple[float | None, int]:
    return cell.scores.accuracy.value, -cell.scores.images


class LookAlikes(Record):
    """Images that may be copies of training images. If a set has any, its figures stand here both ways."""

    images: Annotated[int, COUNT] = 0
    counted: IfAny[bool] = None  # in the set's own figures
    with_them: IfAny[Json] = Field(default=None, alias="with")
    without: IfAny[Json] = None  # none if there are no other images
    model_config = ConfigDict(serialize_by_alias=True)

    @property
    def accuracies(self) -> list[float | None]:
        return [way.get("clean", way)["accuracy"] if way else None for way in (self.with_them, self.without)]


class Breakdown(Figures):
    per_class: dict[str, ClassScores]
    groups: dict[str, Grouping] = {}
    look_alikes: LookAlikes = LookAlikes()


class Example(Record):
    """An unchanged image, with the model's answer."""

    path: str
    label: str
    prediction: str
    original: str  # its picture's file
