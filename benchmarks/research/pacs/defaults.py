"""From photos alone, is `train`'s default method below plain training? All settings but the length are defaults."""

import time
from itertools import product
from statistics import mean

from benchmarks.research.common import SEEDS, over_seeds, percent, print_table, run_jobs
from benchmarks.research.pacs.runs import accuracy, delivered, domain, held, trained

TARGETS, TEST_IMAGES = ("art", "cartoon", "sketch"), 1000
STATISTICS = {"as trained": False, "recalibrated": True}


def experiment(method: str, seed: int) -> dict[str, dict[str, float] | float]:
    started = time.process_time()
    trainer = trained([domain("photo")], {"method": method, "size": 112, "epochs": 2, "seed": seed})
    stores = {name: held(domain(name, TEST_IMAGES), trainer.classifier.preprocess) for name in TARGETS}
    models = {name: delivered(trainer, recalibrate) for name, recalibrate in STATISTICS.items()}
    found = {
        kind: {name: accuracy(model, store, trainer.objective.precision) for name, store in stores.items()}
        for kind, model in models.items()
    }
    return {**found, "seconds": time.process_time() - started}


if __name__ == "__main__":
    results = run_jobs(experiment, list(product(["erm", "randconv"], SEEDS)))
    rows = [
        [
            *(*job, kind, len(runs)),
            *(percent(run[kind][name] for run in runs) for name in TARGETS),
            percent(mean(run[kind].values()) for run in runs),
        ]
        for (job, runs), kind in product(over_seeds(results).items(), STATISTICS)
    ]
    print_table(["Method", "BatchNorm", "Seeds", *TARGETS, "Mean"], rows)
    print(f"{sum(run['seconds'] for run in results.values()) / 60:.0f} minutes of CPU time")
