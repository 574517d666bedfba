"""What `study.json` holds. Figures are fractions."""

from typing import NotRequired, TypedDict


class MeanAndStd(TypedDict):
    mean: float | None
    std: float | None


class StudyCell(MeanAndStd):
    seeds: dict[str, float]
    missing: list[str]  # the data sets and weights that it lacks
    trained_on: bool
    published: MeanAndStd | None


class FeatureMap(TypedDict):
    x: list[float]
    y: list[float]
    labels: list[str]


class RowSummary(TypedDict):
    group: str
    name: str
    model: str
    settings: dict[str, object]
    seeds: list[int]
    val: NotRequired[str | None]
    point: list[str]
    runs: list[str]
    cells: dict[str, StudyCell]
    curves: dict[str, dict[str, list[float]]]
    embeddings: dict[str, FeatureMap]


class ColumnSummary(TypedDict):
    name: str
    mean: list[str]
    gap: list[str]
    cut: NotRequired[list[int]]


class InputSummary(TypedDict):
    source: str | None
    images: int | None
    published_images: int | None
    missing: str | None


class StudySummary(TypedDict):
    format: int
    version: str
    name: str
    title: str
    scale: str
    metric: str
    source: str
    caveat: str
    notes: list[str]
    data: dict[str, InputSummary]
    columns: list[ColumnSummary]
    rows: list[RowSummary]
    masks: dict[str, list[str]]
    runs: dict[str, dict[str, object]]
    failures: list[dict[str, str]]
    warnings: list[str]
