"""The Markdown table, under a line that names the hardware."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.timing import Bench, Timing
from skindeep.core.hardware import has_native_bf16


@dataclass(frozen=True)
class Row:
    work: str
    ours: Timing | None  # from Python
    plain: Timing | None = None
    limit: Timing | None = None
    agreement: str = "–"
    notes: str = "–"
    shell: Timing | None = None  # the same from the command line

    def cells(self) -> list[str]:
        return [
            self.work,
            str(self.ours or "–"),
            str(self.shell or "–"),
            str(self.plain or "–"),
            f"{self.plain.median / self.ours.median:.2f}×" if self.plain and self.ours else "–",
            str(self.limit or "–"),
            f"{self.limit.median / self.ours.median:.0%}" if self.limit and self.ours else "–",
            self.agreement,
            self.notes,
        ]


def hardware(device: torch.device) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    parts = [torch.cuda.get_device_name(device)] if device.type == "cuda" else []
    parts += [
        f"{model[1] if model else platform.machine()} on {torch.get_num_threads()} thread(s)",
        f"{'native' if has_native_bf16(device) else 'no native'} bf16",
        f"torch {torch.__version__}",
        f"NumPy {np.__version__}",
    ]
    return ", ".join(parts)


def render(rows: list[Row], bench: Bench) -> str:
    head = ["Work", "Python", "Shell", "Plain way", "Speed-up", "Limit", "Of the limit", "Agreement", "Notes"]
    lines = [f"{hardware(bench.device)}. Medians, with the least and the most.", ""]
    if bench.quick:
        lines += ["A --quick run: these figures mean nothing.", ""]
    lines += [f"| {' | '.join(cells)} |" for cells in (head, ["---"] * len(head), *(row.cells() for row in rows))]
    return "\n".join(lines)
