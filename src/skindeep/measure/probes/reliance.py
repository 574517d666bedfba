"""Which cue the model takes the class from.

Each image gets the color, or the texture, of a donor. The pull of a cue is the accuracy with a donor of the same class
minus that with a donor of another class. The damage that swapping does is in both terms, and cancels.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor

from skindeep.core.estimate import Estimate
from skindeep.core.folders import Json
from skindeep.core.rules import COUNT, SHARE
from skindeep.display.blocks import Bar, Cell, Heading, Paragraph, Section, Table
from skindeep.display.figures import COLORS
from skindeep.display.units import POINTS
from skindeep.display.wording import MISSING, counted, listing, percent, points, span
from skindeep.measure.gallery import flipped_cards
from skindeep.measure.metrics import Fact, Figure, Metric, Path, Scope, constant
from skindeep.measure.observations import Observations, rows_by_value
from skindeep.measure.probes.base import Cue, Probe, SampleProbe
from skindeep.measure.sample import Sample, Trial
from skindeep.measure.scores import accuracy
from skindeep.measure.statistics import Paired
from skindeep.transforms.swap import swap_color, swap_texture

SWAPS = {"color": swap_color, "texture": swap_texture}
# A cue is flagged when the whole interval of its pull lies above this. See docs/results.md for how it was set.
THRESHOLDS = {"color": 0.2, "texture": 0.15}
_METHOD = (
    "Each image takes the color, or the texture, of a donor. The pull is the accuracy with a donor of the same class "
    "minus that with a donor of another class. The damage of swapping is in both, and cancels, so this shows reliance "
    "and not mere sensitivity."
)
_FLAGS = (
    "A cue is flagged when the whole interval of its pull lies above the threshold (the dotted line), and undecided "
    "when the interval includes it. A swap shows only cues that differ between the classes of these images: a model "
    "with no pull can still fail when all of them change."
)
_SWAPS = (
    "From left to right: the original, which the model got right; a donor of another class; and the result, which it "
    "got wrong."
)


def choose_donors(truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions that have both kinds of donor, and for each a donor of its own class and one of another."""
    groups = rows_by_value(truth)
    order = np.concatenate(groups)
    random, start, columns = np.random.default_rng(seed), 0, [np.empty((3, 0), np.int64)]
    for group in groups:
        if 1 < len(group) < len(truth):
            # Drawn from `order` with this class's stretch left out.
            others = random.integers(len(truth) - len(group), size=len(group))
            columns.append(np.stack([group, np.roll(group, 1), order[others + len(group) * (others >= start)]]))
        start += len(group)
    table = np.concatenate(columns, 1)
    positions, same, other = table[:, np.argsort(table[0])]
    return positions, same, other


@dataclass(frozen=True)
class Reliance(SampleProbe):
    resembles = frozenset(SWAPS)
    tests_cues = True

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        positions, same, other = choose_donors(sample.truth, sample.seed)

        def swapped(swap: Callable[[Tensor, Tensor], Tensor], donors: np.ndarray) -> Callable[[slice], Tensor]:
            return lambda part: swap(sample.images(positions[part]), sample.images(donors[part])).clamp(0, 1)

        return [
            Trial(f"{spec}/{cue}/{kind}", positions, swapped(swap, donors), donors, shown=kind == "other")
            for cue, swap in SWAPS.items()
            for kind, donors in (("same", same), ("other", other))
        ]

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        for cue in SWAPS:
            path, trained_on = ("reliance", cue), scope.history.trained_on(frozenset({cue}))
            meaning = f"how far the answer follows a swapped {cue}"
            pull, *facts = _pull_figures(path, f"{spec}/{cue}", THRESHOLDS[cue], None)
            assert isinstance(pull, Metric)
            yield replace(pull, title=f"{cue} pull", meaning=meaning, trained_on=trained_on)
            yield from facts
            yield constant((*path, "threshold"), THRESHOLDS[cue])
            yield constant((*path, "trained_on"), trained_on)
            for kind in ("same", "other"):
                measure = partial(accuracy, condition=f"{spec}/{cue}/{kind}")
                yield Metric((*path, f"{kind}_class_accuracy"), measure, bare=True)
            for label in scope.labels:
                yield from _pull_figures((*path, "per_class", label), f"{spec}/{cue}", THRESHOLDS[cue], label)

    @staticmethod
    def across(probes: Mapping[str, Probe], scope: Scope) -> Iterator[Figure]:
        if not any(isinstance(probe, Reliance) for probe in probes.values()):
            yield constant(("reliance",), None)

    def doubts(self, spec: str, audit: Json) -> Iterator[str]:
        if audit["reliance"]["color"]["pull"] is None:
            yield "Reliance was not measured: the sample needs two classes, and two images of one class."

    def cues(self, spec: str, audit: Json) -> Iterator[Cue]:
        for name, entry in audit["reliance"].items():
            if entry["pull"] is None:
                continue
            flagged = {label: own["pull"] for label, own in entry["per_class"].items() if own["flagged"]}
            classes = sorted(flagged, key=flagged.__getitem__, reverse=True)
            evidence = (
                f"{name.capitalize()} pulls by {points(entry['pull'])} points: accuracy is "
                f"{percent(entry['other_class_accuracy'])} with another class's {name}, and "
                f"{percent(entry['same_class_accuracy'])} with the same class's."
            )
            if _is_undecided(entry):
                evidence += (
                    f" Its interval, {span(entry['interval'])}, includes the threshold of {points(entry['threshold'])}."
                )
            if classes:
                evidence += f" It is flagged for the class{'es' if len(classes) > 1 else ''} {listing(classes)}."
            yield Cue(
                name,
                _pull_in(entry),
                entry["flagged"],
                classes,
                _is_undecided(entry),
                evidence,
                entry["trained_on"],
                scanned_as={"color": ("color",), "texture": ("spectrum", "file")}[name],
            )

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        cues = audit["reliance"]
        headings = ["Cue", "Same class", "Other class", None, "Pull, in points", "Flag"]
        table = Table("reliance", headings, [_row(name, entry) for name, entry in cues.items()])
        by_class = Table("pulls", ["Class", *(f"{name} pull" for name in cues)], _class_rows(cues), shown=12)
        blocks = (Paragraph(_METHOD), table, Paragraph(_FLAGS, is_note=True), Heading("By class"), by_class)
        yield Section("What the model leans on", blocks)
        for name in cues:
            if shown := audit["samples"].get(f"{spec}/{name}/other"):
                cards = flipped_cards(shown, ("original", "donor", "altered"))
                heading = Heading(f"With the donor's {name}")
                yield Section("Swaps that changed its mind", [Paragraph(_SWAPS, is_note=True), heading, cards])


def _pull_figures(path: Path, condition: str, threshold: float, label: str | None) -> Iterator[Figure]:
    def pull(seen: Observations) -> Paired:
        rows = np.arange(len(seen)) if label is None else seen.classes[label]
        return Paired.of(seen.correct(f"{condition}/same", rows) - seen.correct(f"{condition}/other", rows), rows)

    def flagged(seen: Observations) -> bool | None:
        low = pull(seen).estimate(seen.subjects).low
        return None if low is None else low > threshold

    yield Metric((*path, "pull"), pull, POINTS, direction=-1, bare=True, interval_key="interval")
    yield Fact((*path, "flagged"), flagged, SHARE)
    yield Fact((*path, "images"), lambda seen: len(pull(seen).rows), COUNT)


def _pull_in(entry: Json) -> Estimate:
    return Estimate(entry["pull"], *(entry["interval"] or ()))


def _is_undecided(entry: Json) -> bool:
    return not entry["flagged"] and entry["interval"][1] > entry["threshold"]


def _row(name: str, entry: Json) -> list[Cell | Bar]:
    pull, flagged = _pull_in(entry), entry["flagged"]
    flag = "not measured" if pull.value is None else "undecided" if _is_undecided(entry) else "not flagged"
    return [
        Cell(name, counted(entry["images"], "image"), trained_on=entry["trained_on"]),
        Cell(percent(entry["same_class_accuracy"])),
        Cell(percent(entry["other_class_accuracy"])),
        Bar(pull, COLORS[bool(flagged)], entry["trained_on"], entry["threshold"]),
        Cell(points(pull.value), span(pull.interval), "strong"),
        Cell("flagged" if flagged else flag, f"threshold {points(entry['threshold'])}", "bad" if flagged else ""),
    ]


def _class_rows(cues: Json) -> list[list[Cell]]:
    """Flagged classes first, then by their highest pull."""

    def cell(own: Json) -> Cell:
        if own["pull"] is None:
            return Cell(MISSING)
        text = points(own["pull"])
        return Cell(f"⚑ {text}" if own["flagged"] else text, span(own["interval"]), "bad" if own["flagged"] else "")

    classes = {label: [cue["per_class"][label] for cue in cues.values()] for label in cues["color"]["per_class"]}
    order = sorted(classes, key=lambda label: max((bool(e["flagged"]), e["pull"] or 0) for e in classes[label]))
    return [[Cell(label), *map(cell, classes[label])] for label in reversed(order)]
