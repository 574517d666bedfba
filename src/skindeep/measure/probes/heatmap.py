"""The Fourier heat map of Yin et al. (2019): the error under one added wave, for each frequency."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skindeep.core.errors import require
from skindeep.core.hardware import to_device
from skindeep.measure.observations import Predictions
from skindeep.measure.probes.base import Held, SampleProbe, Shape, Trial
from skindeep.measure.statistics import evaluated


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

    def trials(self, held: Held, spec: str) -> list[Trial]:
        count, channels, height, width = held.pixels.shape
        signs = np.random.default_rng(held.seed).choice([-1.0, 1.0], (count, channels, 1, 1))
        strengths = torch.from_numpy(signs).float() * self._norm(height, width)
        positions = np.arange(count)

        def trial(mode: tuple[int, int]) -> Trial:
            def render(part: slice) -> Tensor:
                wave, strength = (
                    to_device(x, held.device) for x in (basis_wave(height, width, *mode), strengths[part])
                )
                return (held.images(positions[part]) + strength * wave).clamp(0, 1)

            return Trial(f"{spec}/{mode}", positions, render, shown=False)

        return [trial(mode) for mode in sorted({mode for row in self._modes(height, width) for mode in row})]

    def series(self, predictions: Predictions, spec: str) -> dict[tuple[str, ...], np.ndarray]:
        waves = [condition for condition in predictions.conditions if condition.startswith(f"{spec}/(")]
        total = sum(map(predictions.correct, waves), np.zeros(len(predictions.truth)))
        return {("probes", spec, "mean_error"): 1 - total / len(waves) if waves else total * np.nan}

    def summarize(self, predictions: Predictions, spec: str, shape: Shape) -> dict[str, Any]:
        def error(series: np.ndarray) -> float | None:
            return 1 - float(np.nanmean(series)) if evaluated(series) else None

        (errors,) = self.series(predictions, spec).values()
        return {
            "images": evaluated(errors),
            "norm": self._norm(*shape[1:]),
            "mean_error": error(1 - errors),
            "errors": [
                [error(predictions.correct(f"{spec}/{mode}")) for mode in row] for row in self._modes(*shape[1:])
            ],
        }
