"""Accuracy against the cut-off of the low-pass filter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import PercentFormatter

from skindeep.core.folders import Json
from skindeep.core.rules import COUNT
from skindeep.display.blocks import Cell, Chart, Section
from skindeep.display.figures import color_of, figure, png_bytes
from skindeep.display.wording import SENSITIVITY, counted, percent
from skindeep.measure.conditions import condition_figures
from skindeep.measure.metrics import Fact, Figure, Metric, Scope, Shape
from skindeep.measure.observations import CLEAN, Observations
from skindeep.measure.probes.base import SampleProbe
from skindeep.measure.probes.filter import sparse_warnings
from skindeep.measure.sample import Sample, Trial
from skindeep.measure.statistics import Share
from skindeep.transforms.fourier import apply_mask, radial_mask, trimmed

CUTOFFS = (1 / 16, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2)


@dataclass(frozen=True)
class Sweep(SampleProbe):
    resembles = frozenset({"low-pass"})

    def sample_size(self, shape: Shape) -> int:
        whole = super().sample_size(shape)
        return self.images or min(whole, max(100, whole // 5))

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        positions, (height, width) = np.arange(len(sample)), sample.pixels.shape[2:]

        def trial(cutoff: float) -> Trial:
            mask = trimmed(radial_mask(height, width, frequency=cutoff)).to(sample.device)
            return Trial(
                f"{spec}/f={cutoff}",
                positions,
                lambda part: apply_mask(sample.images(positions[part]), mask),
                shown=False,
                keeps_probabilities=True,
            )

        return [trial(cutoff) for cutoff in CUTOFFS]

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        def clean(seen: Observations) -> Share:
            rows = seen.under(f"{spec}/f={CUTOFFS[0]}").rows
            return Share.of(seen.correct(CLEAN, rows), rows)

        yield Fact(("probes", spec, "images"), lambda seen: len(clean(seen).rows), COUNT)
        yield Metric(("probes", spec, "clean", "accuracy"), clean)
        for cutoff in CUTOFFS:
            yield from condition_figures(("probes", spec, "cutoffs", str(cutoff)), f"{spec}/f={cutoff}")

    def warnings(self, spec: str, audit: Json) -> Iterator[str]:
        return sparse_warnings(audit)

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        entry = audit["probes"][spec]
        points = (f"{percent(point['accuracy'])} at {cutoff}" for cutoff, point in entry["cutoffs"].items())
        caption = (
            f"Accuracy after low-pass filtering, on a sample of {counted(entry['images'], 'image')}, with its 95% "
            f"interval. The dashed line is the clean accuracy on that sample, {percent(entry['clean']['accuracy'])}."
        )
        chart = Chart(_draw({0: entry}), f"Accuracy at each cut-off: {', '.join(points)}", f"{caption} {SENSITIVITY}")
        yield Section("How much detail it needs", [chart], entry["trained_on"])

    @staticmethod
    def side_by_side(entries: Mapping[int, Json], names: Sequence[str]) -> Iterator[Section]:
        legend = [
            (color_of(n), Cell(f"{names[n]}, {counted(entry['images'], 'image')}", trained_on=entry["trained_on"]))
            for n, entry in entries.items()
        ]
        caption = (
            "Accuracy after low-pass filtering, on a sample of the images, with 95% intervals. "
            f"Dashed lines are the clean accuracies on the same sample. {SENSITIVITY}"
        )
        chart = Chart(_draw(entries), "Accuracy against the cut-off, for each audit", caption, legend=legend)
        yield Section("How much detail they need", [chart])


def _draw(sweeps: Mapping[int, Json]) -> bytes:
    with figure(6.4, 3.0) as drawing:
        axes = drawing.subplots()
        for number, sweep in sweeps.items():
            entries, color, marker = sweep["cutoffs"].values(), color_of(number), "osD^v"[number % 5]
            low, high = np.array([entry["interval"] for entry in entries]).T
            axes.fill_between(CUTOFFS, low, high, color=color, alpha=0.15, linewidth=0)
            accuracies = [entry["accuracy"] for entry in entries]
            axes.plot(CUTOFFS, accuracies, color=color, marker=marker, markersize=4, clip_on=False)
            axes.axhline(sweep["clean"]["accuracy"], color=color, linestyle="--", linewidth=1)
        axes.set_xticks(CUTOFFS, [f"{cutoff:.3g}" for cutoff in CUTOFFS])
        axes.set(xlabel="Low-pass cut-off, in cycles per pixel (lower is blurrier)", ylabel="Accuracy", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        return png_bytes(drawing)
