"""`--method skindeep` from photos alone, at 224 pixels. PACS names a folder with the four domains at full size."""

import os
import time
from itertools import product
from pathlib import Path
from statistics import mean

from benchmarks.research.common import SEEDS, over_seeds, percent, print_table, run_jobs
from benchmarks.research.pacs.runs import accuracy, delivered, held, trained
from skindeep.data.imageset import ImageSet, open_data

TARGETS = ("art_painting", "cartoon", "sketch")
TRAINING_IMAGES = 1499  # of 1,670, as many as in the official split
STEPS = 300


def _domain(name: str) -> ImageSet:
    return open_data(Path(os.environ["PACS"]) / name)


def experiment(method: str, seed: int) -> dict[str, dict[str, float] | float]:
    started, photos = time.process_time(), _domain("photo").split(TRAINING_IMAGES, 0)[0]
    trainer = trained([photos], {"method": method, "size": 224, "steps": STEPS, "seed": seed})
    model, precision = delivered(trainer, recalibrate=False), trainer.objective.precision
    found = {name: accuracy(model, held(_domain(name), model.preprocess), precision) for name in TARGETS}
    return {"accuracy": found, "seconds": time.process_time() - started}


if __name__ == "__main__":
    rows = [
        [
            *(*job, len(runs)),
            *(percent(run["accuracy"][name] for run in runs) for name in TARGETS),
            percent(mean(run["accuracy"].values()) for run in runs),
            f"{sum(run['seconds'] for run in runs) / 60:.0f}",
        ]
        for job, runs in over_seeds(run_jobs(experiment, list(product(["skindeep"], SEEDS)))).items()
    ]
    print_table(["Method", "Seeds", *TARGETS, "Mean", "CPU-minutes"], rows)
