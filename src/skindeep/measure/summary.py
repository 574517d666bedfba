"""From predictions to the figures of `audit.json`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from skindeep.measure.observations import CLEAN, MAIN, Predictions
from skindeep.measure.probes import kind_of
from skindeep.measure.probes.base import Alteration, Filter, Probe, Shape, accuracy_and_drop
from skindeep.measure.probes.reliance import SWAPS, Reliance
from skindeep.measure.statistics import gap, proportion
from skindeep.models.classifier import History


def gap_series(predictions: Predictions, probes: Mapping[str, Probe]) -> np.ndarray | None:
    filters = [spec for spec, probe in probes.items() if isinstance(probe, Filter)]
    return np.stack([predictions.correct(condition) for condition in (CLEAN, *filters)]) if filters else None


def summarize(
    sets: Mapping[str, Predictions], probes: Mapping[str, Probe], shape: Shape, history: History
) -> dict[str, Any]:
    main = sets[MAIN]
    entries, reliance = {}, None
    for spec, probe in probes.items():
        figures = probe.summarize(main, spec, shape)
        if isinstance(probe, Reliance):
            reliance = {cue: figures[cue] | {"trained_on": history.trained_on(frozenset({cue}))} for cue in SWAPS}
            figures = {}
        about = {
            "trained_on": history.trained_on(probe.resembles),
            "kind": kind_of(probe),
            "settings": probe.settings(shape),
        }
        entries[spec] = figures | about
    series = gap_series(main, probes)
    return {
        "clean": proportion(main.correct()).named("accuracy"),
        "probes": entries,
        "gap": None if series is None else gap(series),
        "reliance": reliance,
        "shifts": {
            name: _accuracy(part.correct()) | {"per_class": _per_class(part, [])}
            for name, part in sets.items()
            if name != MAIN
        },
        "per_class": _per_class(main, [spec for spec, probe in probes.items() if isinstance(probe, Alteration)]),
    }


def _accuracy(correct: np.ndarray) -> dict[str, Any]:
    return {"images": len(correct)} | proportion(correct).named("accuracy")


def _per_class(predictions: Predictions, specs: list[str]) -> dict[str, Any]:
    clean, altered = predictions.correct(), {spec: predictions.correct(spec) for spec in specs}
    return {
        label: _accuracy(clean[rows])
        | (
            {"probes": {spec: accuracy_and_drop(series[rows], clean[rows]) for spec, series in altered.items()}}
            if specs
            else {}
        )
        for label, rows in predictions.classes()
    }


def near_chance(predictions: Predictions, outputs: int) -> bool:
    """Whether the answers are hardly better than the same answers dealt out to the images at random."""
    answers = predictions.conditions[CLEAN].outputs
    true_shares, given_shares = (np.bincount(x, minlength=outputs) / len(x) for x in (predictions.truth, answers))
    chance = float(true_shares @ given_shares) if true_shares.max() < 1 else 1 / outputs
    return float(predictions.correct().mean()) - chance < 0.15 * (1 - chance)
