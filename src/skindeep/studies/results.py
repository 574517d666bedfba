"""Gathering the stored runs and scores into `study.json`."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from skindeep.core.folders import FORMATS, Json
from skindeep.core.privacy import without_paths
from skindeep.core.version import __version__
from skindeep.display.wording import counted
from skindeep.learn.loop import METRICS
from skindeep.measure.observations import CLEAN
from skindeep.report.study_summary import FeatureMap, RowSummary, StudyCell, StudySummary
from skindeep.studies.grid import GridColumn, GridRow
from skindeep.studies.jobs import EMBEDDING, Job
from skindeep.studies.layout import Layout
from skindeep.studies.masks import mask_pictures


def gather(layout: Layout, name: str, scale: str, failures: Mapping[str, str]) -> StudySummary:
    """`failures` gives the reason for each job, by key, that failed."""
    grid = layout.grid
    records = {key: record for key, job in layout.jobs.items() if (record := job.record())}
    summary: StudySummary = {
        "format": FORMATS["study"],
        "version": __version__,
        "name": name,
        "title": grid.title or name,
        "scale": scale,
        "metric": grid.metric,
        "source": grid.source,
        "caveat": grid.caveat,
        "notes": list(grid.notes),
        "data": {
            key: {
                "source": found.source,
                "images": sum(part.images for part in found.parts) or None,
                "published_images": grid.data[key].images if key in grid.data else None,
                "missing": found.missing,
            }
            for key, found in layout.inputs.items()
        },
        "columns": [{"name": c.name, "mean": [*c.mean], "gap": [*c.gap], "cut": [*c.cut]} for c in grid.columns],
        "rows": [_row(layout, row) for row in grid.active_rows],
        "masks": {},
        "runs": {
            key: {"title": layout.jobs[key].title, "steps": record["settings"]["steps"]}
            | {about: record[about] for about in ("device", "precision")}
            for key, record in records.items()
        },
        "failures": [{"run": key, "title": layout.jobs[key].title, "reason": why} for key, why in failures.items()],
        "warnings": _warnings(layout, records),
    }
    return without_paths(summary) | {"masks": mask_pictures(layout)}  # base64 has slashes too


def _row(layout: Layout, row: GridRow) -> RowSummary:
    grid, cells = layout.grid, dict[str, StudyCell]()
    for column in grid.columns:
        cell = cells[column.name] = _measured(layout, row, column) if column.test else _derived(column, cells)
        if figures := row.published.get(column.name):
            cell["published"] = {"mean": figures[0] / 100, "std": figures[1] / 100 if figures[1:] else None}
    jobs = {job.key: job for column in grid.tested for job in layout.runs(row, column).values()}
    return {
        "group": row.group,
        "name": row.name,
        "model": row.model or grid.model,
        "settings": grid.settings_of(row),
        "seeds": list(grid.seeds_of(row)),
        "val": (grid.val_of(row) or None) if jobs else None,
        "point": list(row.point),
        "runs": list(jobs),
        "cells": cells,
        "curves": _curves(layout, row),
        "embeddings": _embeddings(layout, row) if row.embed else {},
    }


def _cell(seeds: dict[str, float], missing: list[str], trained_on: bool, published: float | None = None) -> StudyCell:
    return StudyCell(
        mean=fmean(seeds.values()) if seeds else None,
        std=stdev(seeds.values()) if len(seeds) > 1 else None,
        seeds=seeds,
        missing=missing,
        trained_on=trained_on,
        published=None if published is None else {"mean": published, "std": None},
    )


def _measured(layout: Layout, row: GridRow, column: GridColumn) -> StudyCell:
    seeds, trained_on = {}, False
    for seed, job in layout.runs(row, column).items():
        parts = layout.test_parts(column)
        scores = [score for part in parts if (score := job.score(part, column.probe))]
        if len(scores) == len(parts):
            accuracy = fmean(score["accuracy"] for score in scores)
            seeds[str(seed)] = accuracy if layout.grid.metric == "accuracy" else 1 - accuracy
            trained_on |= any(score["trained_on"] for score in scores)
    return _cell(seeds, layout.lacking(row, column), trained_on)


def _derived(column: GridColumn, cells: Mapping[str, StudyCell]) -> StudyCell:
    """Seed by seed, and only from all of its columns, so that a gap never changes an average."""

    def combine(values: Sequence[float]) -> float:
        return fmean(values) if column.mean else max(values) - min(values)

    inputs = [cells[name] for name in column.mean or column.gap]
    seeds = [seed for seed in inputs[0]["seeds"] if all(seed in cell["seeds"] for cell in inputs)]
    published = [paper["mean"] for cell in inputs if (paper := cell["published"]) and paper["mean"] is not None]
    return _cell(
        {seed: combine([cell["seeds"][seed] for cell in inputs]) for seed in seeds},
        list(dict.fromkeys(name for cell in inputs for name in cell["missing"])),
        any(cell["trained_on"] for cell in inputs),
        combine(published) if len(published) == len(inputs) else None,
    )


def _first_run(layout: Layout, row: GridRow, column: GridColumn) -> Job | None:
    return next((job for job in layout.runs(row, column).values() if job.record()), None)


def _curves(layout: Layout, row: GridRow) -> dict[str, dict[str, list[float]]]:
    curves = {}
    for column in layout.grid.tested:
        job = _first_run(layout, row, column)
        if (
            job
            and job.curve_test
            and (job.curve_test[0],) == layout.test_parts(column)
            and column.probe in job.curve_test[1]
        ):
            entries = map(json.loads, (job.folder / METRICS).read_text().splitlines())
            tested = {
                entry["step"]: entry["test_accuracy"][column.probe] for entry in entries if "test_accuracy" in entry
            }
            curves[column.name] = {
                "epochs": [round(step / job.steps_per_epoch, 3) for step in tested],
                "values": [value if layout.grid.metric == "accuracy" else 1 - value for value in tested.values()],
            }
    return curves


def _embeddings(layout: Layout, row: GridRow) -> dict[str, FeatureMap]:
    maps = {}
    for column in layout.grid.tested:
        job = _first_run(layout, row, column)
        if job and column.probe == CLEAN and (points := job.score(layout.test_parts(column)[0], EMBEDDING)):
            maps[column.name] = FeatureMap(x=points["x"], y=points["y"], labels=points["labels"])
    return maps


def _warnings(layout: Layout, records: Mapping[str, Json]) -> list[str]:
    """Each distinct warning of the runs and their tests, with where it came up."""
    names = {part: column.test for column in layout.grid.tested for part in layout.test_parts(column)}
    places: dict[str, dict[str, None]] = {}
    for key, record in records.items():
        job, messages = layout.jobs[key], list(record["warnings"])
        for part, probes in job.tests.items():
            scores = (job.score(part, probe) or {} for probe in probes)
            messages += [f"On {names[part]}: {text}" for score in scores for text in score.get("warnings", ())]
        for message in messages:
            places.setdefault(message, {})[job.title] = None
    warnings = []
    for message, (first, *others) in places.items():
        warnings.append(f"{message} ({first}{'; and ' + counted(len(others), 'other run') if others else ''})")
    return warnings
