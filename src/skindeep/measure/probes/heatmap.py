"""The Fourier heat map of Yin et al. (2019): the error under one added wave, for each frequency."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.folders import Json
from skindeep.core.hardware import to_device
from skindeep.core.rules import COUNT, Range
from skindeep.display.blocks import Chart, Section
from skindeep.display.figures import figure, png_bytes
from skindeep.display.wording import counted, percent
from skindeep.measure.metrics import Fact, Figure, Metric, Scope, Shape, constant
from skindeep.measure.observations import Observations
from skindeep.measure.probes.base import SampleProbe
from skindeep.measure.sample import Sample, Trial
from skindeep.measure.scores import accuracy
from skindeep.measure.statistics import Share
from skindeep.transforms.gray import alike_where_gray


def basis_wave(height: int, width: int, row: int, column: int) -> Tensor:
    """The real image of unit norm whose spectrum is this mode and its mirror."""
    wave = torch.cos(
        2 * math.pi * (torch.arange(height)[:, None] * row / height + torch.arange(width) * column / width)
    )
    return wave / wave.norm()


@dataclass(frozen=True)
class Heatmap(SampleProbe):
    cells: int = 17
    norm: float | None = None
    resembles = frozenset({"waves"})
    keeps_gray = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.cells in range(3, 226, 2), f"cells must be an odd number from 3 to 225, found {self.cells}.")
        require(self.norm is None or self.norm > 0, f"norm must be above zero, found {self.norm}.")

    def sample_size(self, shape: Shape) -> int:
        return self.images or max(50, super().sample_size(shape) // 20)

    def _norm(self, height: int, width: int) -> float:
        # The power law through the paper's two values, 4.0 at 32 pixels and 15.7 at 224.
        return self.norm or 4.0 * (math.sqrt(height * width) / 32) ** math.log(15.7 / 4.0, 7)

    def _modes(self, height: int, width: int) -> list[list[tuple[int, int]]]:
        """The mode of each cell. A mode and its mirror are one wave, and get one name."""
        rows, columns = ([round(f * (side // 2)) for f in np.linspace(-1, 1, self.cells)] for side in (height, width))
        return [[max((row, column), (-row, -column)) for column in columns] for row in rows]

    def trials(self, sample: Sample, spec: str) -> list[Trial]:
        count, channels, height, width = sample.pixels.shape
        signs = np.random.default_rng(sample.seed).choice([-1.0, 1.0], (count, channels, 1, 1))
        strengths = torch.from_numpy(signs).float() * self._norm(height, width)
        positions = np.arange(count)

        def trial(mode: tuple[int, int]) -> Trial:
            def render(part: slice | np.ndarray) -> Tensor:
                wave, strength = (
                    to_device(x, sample.device) for x in (basis_wave(height, width, *mode), strengths[part])
                )
                images = sample.images(positions[part])
                return (images + alike_where_gray(images, strength) * wave).clamp(0, 1)

            return Trial(f"{spec}/{mode}", positions, render, shown=False)

        return [trial(mode) for mode in sorted({mode for row in self._modes(height, width) for mode in row})]

    def figures(self, spec: str, scope: Scope) -> Iterator[Figure]:
        path, modes = ("probes", spec), self._modes(*scope.shape[1:])
        waves = sorted({f"{spec}/{mode}" for row in modes for mode in row})

        def mean_error(seen: Observations) -> Share:
            return Share.of(1 - sum(map(seen.correct, waves), np.zeros(len(seen))) / len(waves))

        def errors(seen: Observations) -> list[list[float]]:
            return [[1 - accuracy(seen, f"{spec}/{mode}").values.mean() for mode in row] for row in modes]

        yield Fact((*path, "images"), lambda seen: len(seen.under(waves[0]).rows), COUNT)
        yield constant((*path, "norm"), self._norm(*scope.shape[1:]))
        meaning = "mean error under one added wave"
        yield Metric((*path, "mean_error"), mean_error, direction=-1, title=f"{spec} error", meaning=meaning)
        yield Fact((*path, "errors"), errors, Range(0, 1, nested=True))

    def sections(self, spec: str, audit: Json) -> Iterator[Section]:
        entry = audit["probes"][spec]
        caption = (
            f"The error when one wave of norm {entry['norm']:.3g} is added, for each frequency, on a sample of "
            f"{counted(entry['images'], 'image')}. The mean is {percent(entry['mean_error'])}. "
            "This shows sensitivity, not reliance."
        )
        chart = Chart(_draw(np.array(entry["errors"], float)), "Error for each frequency", caption, width=520)
        yield Section("Fourier heat map", [chart], entry["trained_on"])


def _draw(errors: np.ndarray) -> bytes:
    edge = 0.5 * len(errors) / (len(errors) - 1)  # the outer cells are centered on half a cycle per pixel
    with figure(4.6, 3.6) as drawing:
        axes = drawing.subplots()
        image = axes.imshow(errors, "magma", vmin=0, vmax=1, extent=(-edge, edge, edge, -edge))
        axes.set(xlabel="Horizontal frequency, in cycles per pixel", ylabel="Vertical frequency")
        drawing.colorbar(image, label="Error", format=PercentFormatter(1))
        return png_bytes(drawing)
