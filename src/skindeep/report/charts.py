"""The charts of the reports, each as a data URI."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from skindeep.display.figures import COLORS, data_uri, figure, png_bytes

_CUTOFF_LABEL = "Low-pass cut-off, in cycles per pixel (lower is blurrier)"


def color_of(number: int) -> str:
    return COLORS[number % len(COLORS)]


def sweep_chart(sweeps: Mapping[int, Mapping[str, Any]]) -> str:
    """Keyed by the number of each line's color. The page draws the legend, as a browser has every script's font."""
    with figure(6.4, 3.0) as drawing:
        axes, ticks = drawing.subplots(), set()
        for number, sweep in sweeps.items():
            cutoffs, entries = [float(cutoff) for cutoff in sweep["cutoffs"]], sweep["cutoffs"].values()
            ticks |= set(cutoffs)
            color, marker = color_of(number), "osD^v"[number % 5]
            low, high = np.array([entry["interval"] for entry in entries]).T
            axes.fill_between(cutoffs, low, high, color=color, alpha=0.15, linewidth=0)
            accuracies = [entry["accuracy"] for entry in entries]
            axes.plot(cutoffs, accuracies, color=color, marker=marker, markersize=4, clip_on=False)
            axes.axhline(sweep["clean"]["accuracy"], color=color, linestyle="--", linewidth=1)
        axes.set_xticks(sorted(ticks), [f"{tick:.3g}" for tick in sorted(ticks)])
        axes.set(xlabel=_CUTOFF_LABEL, ylabel="Accuracy", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(axis="y")
        return data_uri(png_bytes(drawing))


def heatmap_chart(errors: Sequence[Sequence[float | None]]) -> str:
    edge = 0.5 * len(errors) / (len(errors) - 1)  # the outer cells are centered on half a cycle per pixel
    with figure(4.6, 3.6) as drawing:
        axes = drawing.subplots()
        image = axes.imshow(np.array(errors, float), "magma", vmin=0, vmax=1, extent=(-edge, edge, edge, -edge))
        axes.set(xlabel="Horizontal frequency, in cycles per pixel", ylabel="Vertical frequency")
        drawing.colorbar(image, label="Error", format=PercentFormatter(1))
        return data_uri(png_bytes(drawing))
