"""Timing rivals in turns, so that a busy moment hits them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import torch

Key = TypeVar("Key")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Timing:
    seconds: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def scaled(self, factor: float, plus: float = 0.0) -> "Timing":
        return Timing(tuple(value * factor + plus for value in self.seconds))

    def __str__(self) -> str:
        unit, scale = ("s", 1) if self.median >= 1 else ("ms", 1e3)
        spread = f"{min(self.seconds) * scale:.3g}–{max(self.seconds) * scale:.3g}"
        return f"{self.median * scale:.3g} {unit} ({spread if len(self.seconds) > 1 else 'one run'})"


@dataclass(frozen=True)
class Bench:
    device: torch.device
    folder: Path
    quick: bool

    @property
    def on_gpu(self) -> bool:
        return self.device.type != "cpu"

    def pick(self, cpu: Value, gpu: Value, quick: Value) -> Value:
        return quick if self.quick else gpu if self.on_gpu else cpu

    def seconds(self, work: Callable[[], object]) -> float:
        self._wait()
        started = time.perf_counter()
        work()
        self._wait()
        return time.perf_counter() - started

    def race(self, rivals: Mapping[Key, Callable[[], object]], rounds: int, warm_ups: int = 1) -> dict[Key, Timing]:
        times: dict[Key, list[float]] = {key: [] for key in rivals}
        for turn in range(warm_ups + (1 if self.quick else rounds)):
            for key in list(rivals)[:: -1 if turn % 2 else 1]:
                times[key].append(self.seconds(rivals[key]))
        return {key: Timing(tuple(values[warm_ups:])) for key, values in times.items()}

    def _wait(self) -> None:
        if self.on_gpu:
            torch.accelerator.synchronize(self.device)
