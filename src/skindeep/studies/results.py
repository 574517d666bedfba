"""Gathering the stored runs and scores into `study.json`."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from skindeep.core.folders import FORMATS, Json
from skindeep.core.version import __version__
from skindeep.display.wording import counted
from skindeep.learn.loop import METRICS
from skindeep.measure.observations import CLEAN
from skindeep.studies.grid import Column, Row
from skindeep.studies.jobs import EMBEDDING, Job
from skindeep.studies.layout import Layout
from skindeep.studies.masks import mask_pictures


def gather(layout: Layout, name: str, scale: str, failures: Mapping[str, str]) -> Json:
    """`failures` gives the reason for each job, by key, that failed."""
    grid = layout.grid
    records = {key: record for key, job in layout.jobs.items() if (record := job.record())}
    return {
        "format": FORMATS["study"],
        "version": __version__,
        "name": name,
        "title": grid.title or name,
        "scale": scale,
        "metric": grid.metric,
        "source": grid.source,
        "caveat": grid.caveat,
        "notes": grid.notes,
        "data": {
            key: {
                "source": found.source,
                "images": sum(part.images for part in found.parts) or None,
                "published_images": grid.data[key].images if key in grid.data else None,
                "missing": found.missing,
            }
            for key, found in layout.inputs.items()
        },
        "columns": [{"name": c.name, "mean": c.mean, "gap": c.gap, "cut": c.cut} for c in grid.columns],
        "rows": [_row(layout, row) for row in grid.active_rows],
        "masks": mask_pictures(layout),
        "runs": {
            key: {"title": layout.jobs[key].title, "steps": record["settings"]["steps"]}
            | {about: record[about] for about in ("device", "precision")}
            for key, record in records.items()
        },
        "failures": [{"run": key, "title": layout.jobs[key].title, "reason": why} for key, why in failures.items()],
        "warnings": _warnings(layout, records),
    }


def _row(layout: Layout, row: Row) -> Json:
    grid, cells = layout.grid, dict[str, Json]()
    for column in grid.columns:
        cell = _measured(layout, row, column) if column.test else _derived(column, cells)
        if figures := row.published.get(column.name):
            cell["published"] = {"mean": figures[0] / 100, "std": figures[1] / 100 if figures[1:] else None}
        values = list(cell["seeds"].values())
        spread = {"mean": fmean(values) if values else None, "std": stdev(values) if len(values) > 1 else None}
        cells[column.name] = spread | cell

    jobs = {job.key: job for column in grid.tested for job in layout.runs(row, column).values()}
    return {
        "group": row.group,
        "name": row.name,
        "model": row.model or grid.model,
        "settings": grid.settings_of(row),
        "seeds": grid.seeds_of(row),
        "val": (grid.val_of(row) or None) if jobs else None,
        "point": row.point,
        "runs": list(jobs),
        "cells": cells,
        "curves": _curves(layout, row),
        "embeddings": _embeddings(layout, row) if row.embed else {},
    }


def _measured(layout: Layout, row: Row, column: Column) -> Json:
    seeds, trained_on = {}, False
    for seed, job in layout.runs(row, column).items():
        parts = layout.test_parts(column)
        scores = [score for part in parts if (score := job.score(part, column.probe))]
        if len(scores) == len(parts):
            accuracy = fmean(score["accuracy"] for score in scores)
            seeds[str(seed)] = accuracy if layout.grid.metric == "accuracy" else 1 - accuracy
            trained_on |= any(score["trained_on"] for score in scores)
    return {"seeds": seeds, "missing": layout.lacking(row, column), "trained_on": trained_on, "published": None}


def _derived(column: Column, cells: Mapping[str, Json]) -> Json:
    """Seed by seed, and only from all of its columns, so that a gap never changes an average."""

    def combine(values: Sequence[float]) -> float:
        return fmean(values) if column.mean else max(values) - min(values)

    inputs = [cells[name] for name in column.mean or column.gap]
    seeds = [seed for seed in inputs[0]["seeds"] if all(seed in cell["seeds"] for cell in inputs)]
    published = [cell["published"]["mean"] for cell in inputs if cell["published"]]
    return {
        "seeds": {seed: combine([cell["seeds"][seed] for cell in inputs]) for seed in seeds},
        "missing": list(dict.fromkeys(name for cell in inputs for name in cell["missing"])),
        "trained_on": any(cell["trained_on"] for cell in inputs),
        "published": {"mean": combine(published), "std": None} if len(published) == len(inputs) else None,
    }


def _first_run(layout: Layout, row: Row, column: Column) -> Job | None:
    return next((job for job in layout.runs(row, column).values() if job.record()), None)


def _curves(layout: Layout, row: Row) -> dict[str, dict[str, list[float]]]:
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


def _embeddings(layout: Layout, row: Row) -> Json:
    maps = {}
    for column in layout.grid.tested:
        job = _first_run(layout, row, column)
        if job and column.probe == CLEAN and (points := job.score(layout.test_parts(column)[0], EMBEDDING)):
            maps[column.name] = points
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
