"""RandConv's gain on sketches, after training on the other three domains, and what each likely obstacle is worth."""

import time
from itertools import product

from torch import Tensor

from benchmarks.research.common import SEEDS, over_seeds, percent, print_table, run_jobs
from benchmarks.research.pacs.runs import accuracy, delivered, domain, held, trained
from skindeep.data.reader import to_float

SETTINGS = {"steps": 300, "lr": 2e-4, "flip": True}
METHODS = {
    "deep-all": "erm",
    "rc-mix": "randconv:weight=0",
    "rc-mix-10": "randconv",
    "small-kernels": "randconv:weight=0,sizes=1-3",
}
ROWS = [*product([112], ["deep-all", "rc-mix", "rc-mix-10"]), *product([64], ["deep-all", "rc-mix", "small-kernels"])]


def darkened(pixels: Tensor) -> Tensor:
    """Shrinking fades the lines of a sketch. This makes the darkest ones black again."""
    ink = 1 - to_float(pixels)
    return 1 - ink / ink.amax((1, 2, 3), keepdim=True).clamp(min=0.01)


def experiment(size: int, row: str, seed: int) -> dict[str, float]:
    started, config = time.process_time(), SETTINGS | {"method": METHODS[row], "size": size, "seed": seed}
    trainer = trained([domain(name) for name in ("photo", "art", "cartoon")], config)
    sketches, precision = held(domain("sketch"), trainer.classifier.preprocess), trainer.objective.precision
    model = delivered(trainer, recalibrate=False)
    found = {
        "as trained": accuracy(model, sketches, precision),
        "recalibrated": accuracy(delivered(trainer, recalibrate=True), sketches, precision),
    }
    if size == 64:
        found["darkened"] = accuracy(model, sketches, precision, darkened)
    return found | {"seconds": time.process_time() - started}


if __name__ == "__main__":
    results = run_jobs(experiment, [(*row, seed) for seed in SEEDS for row in ROWS])
    columns = ["as trained", "recalibrated", "darkened"]
    rows = [
        [*job, len(runs), *(percent(run[key] for run in runs) if key in runs[0] else "" for key in columns)]
        for job, runs in over_seeds(results).items()
    ]
    print_table(["Pixels", "Row", "Seeds", *columns], rows)
    print(f"{sum(run['seconds'] for run in results.values()) / 60:.0f} minutes of CPU time")
