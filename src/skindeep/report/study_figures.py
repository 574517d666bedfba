"""The figures of a study, drawn from `study.json`."""

import base64
import io
import math
import textwrap
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from skindeep.core.messages import printable
from skindeep.display.figures import COLORS, figure, legend, png_bytes
from skindeep.report.study_summary import StudySummary
from skindeep.report.study_table import row_title

_PANELS_ACROSS = 3


class StudyFigure(NamedTuple):
    name: str
    title: str
    caption: str
    png: bytes


def pictures(content: StudySummary) -> list[StudyFigure]:
    drawn = (draw(content) for draw in (_masks, _curves, _embeddings, _settings))
    return [picture for picture in drawn if picture]


def _panels(drawing: Figure, titles: list[str], y_label: str) -> list[Axes]:
    across = min(len(titles), _PANELS_ACROSS)
    panels: list[Axes] = []
    for index, title in enumerate(titles):
        shared = panels[0] if panels else None
        panels.append(drawing.add_subplot(math.ceil(len(titles) / across), across, index + 1, sharey=shared))
        panels[-1].set(title=_wrapped(title), ylabel="" if index % across else _wrapped(y_label))
        panels[-1].grid(axis="y")
    return panels


def _size(panels: int) -> tuple[float, float]:
    return max(5, 3 * min(panels, _PANELS_ACROSS)), 0.2 + 2.4 * math.ceil(panels / _PANELS_ACROSS)


def _wrapped(name: str, width: int = 28) -> str:
    return textwrap.fill(printable(name), width, max_lines=4, placeholder="…")


def _legend_below(drawing: Figure, handles: list[Line2D], names: list[str], **spacing: float) -> None:
    """In as many columns as fit. The figure grows by the legend's height."""
    labels = [_wrapped(name, 36) for name in names]
    for columns in range(min(len(names), 10), 0, -1):
        drawing.legends.clear()
        legend(drawing, handles, labels, loc="outside lower center", ncols=columns, **spacing)
        box = drawing.legends[0].get_window_extent()
        if box.width <= 0.96 * drawing.bbox.width:
            break
    drawing.set_size_inches(
        max(box.width / 0.96, drawing.bbox.width) / drawing.dpi, (drawing.bbox.height + box.height) / drawing.dpi
    )


def _palette(drawing: Figure, names: list[str]) -> dict[str, str]:
    """A color for each name, and their legend."""
    colors = {name: COLORS[index % len(COLORS)] for index, name in enumerate(dict.fromkeys(names))}
    handles = [Line2D([], [], color=color) for color in colors.values()]
    _legend_below(drawing, handles, list(colors))
    return colors


def _masks(content: StudySummary) -> StudyFigure | None:
    if not (masks := content["masks"]):
        return None
    across = max(map(len, masks.values()))
    with figure(1.05 * across + 0.3, 1.05 * len(masks)) as drawing:
        for line, (name, files) in enumerate(masks.items()):
            for place, file in enumerate(files):
                axes = drawing.add_subplot(len(masks), across, line * across + place + 1)
                pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(file)), formats=["PNG"]).convert("RGB"))
                axes.imshow(pixels, interpolation="nearest")
                axes.set(xticks=[], yticks=[], ylabel="" if place else _wrapped(name, 14))
                axes.spines[:].set_visible(place == 0)
        caption = (
            "On the left is each mask, with the zero frequency in the middle: white keeps a frequency, and black or "
            "a color weakens it in some channels. Test images under that mask follow."
        )
        return StudyFigure("masks", "Masks", caption, png_bytes(drawing))


def _curves(content: StudySummary) -> StudyFigure | None:
    if not (rows := [row for row in content["rows"] if row["curves"]]):
        return None
    with figure(*_size(len(rows))) as drawing:
        colors = _palette(drawing, [name for row in rows for name in row["curves"]])
        panels = _panels(drawing, [row_title(row) for row in rows], f"Test {content['metric']} (%)")
        for row, axes in zip(rows, panels, strict=True):
            axes.set_xlabel("Epoch")
            for name, curve in row["curves"].items():
                axes.plot(curve["epochs"], 100 * np.array(curve["values"]), ".-", color=colors[name], markersize=3)
        caption = "A panel for each row's first seed, and a line for each test set. No choice was made on these curves."
        return StudyFigure("curves", "After each epoch", caption, png_bytes(drawing))


def _embeddings(content: StudySummary) -> StudyFigure | None:
    if not (rows := [row for row in content["rows"] if row["embeddings"]]):
        return None
    sets = list(dict.fromkeys(name for row in rows for name in row["embeddings"]))
    labels = sorted({label for row in rows for points in row["embeddings"].values() for label in points["labels"]})
    palette = colormaps["tab10" if len(labels) <= 10 else "tab20"]
    colors = {label: palette(index % palette.N) for index, label in enumerate(labels)}
    with figure(max(6, 2.2 * len(sets)), 0.2 + 2.2 * len(rows)) as drawing:
        for row, panels in zip(rows, drawing.subplots(len(rows), len(sets), squeeze=False), strict=True):
            panels[0].set_ylabel(_wrapped(row["name"]))
            for name, axes in zip(sets, panels, strict=True):
                axes.set(xticks=[], yticks=[], title=_wrapped(name, 22) if row is rows[0] else "")
                if points := row["embeddings"].get(name):
                    axes.scatter(points["x"], points["y"], 5, [colors[label] for label in points["labels"]], lw=0)
        if len(labels) <= palette.N:
            handles = [Line2D([], [], color=color, marker="o", ls="") for color in colors.values()]
            _legend_below(drawing, handles, labels, columnspacing=0.8, handletextpad=0)
        caption = "t-SNE of the features that enter the last layer, for a sample of each test set. Colors are classes."
        return StudyFigure("tsne", "Features", caption, png_bytes(drawing))


def _settings(content: StudySummary) -> StudyFigure | None:
    """Plots the first mean that was measured for all its rows, or else the column that was measured for the most."""
    rows = [row for row in content["rows"] if row["point"]]
    column = max(
        content["columns"],
        key=lambda c: (sum(row["cells"][c["name"]]["mean"] is not None for row in rows), bool(c["mean"])),
    )["name"]
    groups = defaultdict(list)
    for row in rows:
        groups[row["group"]].append(row)
    if not any(row["cells"][column]["seeds"] for row in rows):
        return None
    with figure(*_size(len(groups))) as drawing:
        colors = _palette(drawing, [row["point"][0] for row in rows])
        panels = _panels(drawing, list(groups), f"{column}: {content['metric']} (%)")
        for members, axes in zip(groups.values(), panels, strict=True):
            ticks = list(dict.fromkeys(row["point"][1] for row in members))
            axes.set_xticks(range(len(ticks)), list(map(printable, ticks)))
            for line, color in colors.items():
                cells = {ticks.index(r["point"][1]): r["cells"][column] for r in members if r["point"][0] == line}
                mean, std = 100 * np.array([(c["mean"], c["std"]) for c in cells.values()], float).reshape(-1, 2).T
                axes.plot(list(cells), mean, "o-", color=color, markersize=4)
                axes.vlines(list(cells), mean - std, mean + std, color=color)
        caption = "Where there are several seeds, a bar shows one standard deviation each way."
        return StudyFigure("settings", "Each setting", caption, png_bytes(drawing))
