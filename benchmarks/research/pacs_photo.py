"""PACS with photos as the only source, at small scale: every method gets the same number of views."""

import math
from itertools import product
from statistics import mean, variance

import skindeep
from benchmarks.research.common import SEEDS, data, over_seeds, percent, print_table, run_jobs

TARGETS = ("art", "cartoon", "sketch")
STEPS_AT_SIZE = {64: 150, 112: 200}
SETTINGS = {"batch_size": 16, "lr": 1e-3, "crop": 0.8, "flip": True}
TEST_IMAGES = 1000  # of each target
RECIPES = {
    "plain": {"method": "erm", "batch_size": 48},
    "randconv-mix": {"method": "randconv"},
    "randconv-image": {"method": "randconv:mix=false,keep=0.5"},
    "skindeep": {"method": "skindeep", "careful": False},  # cure_pacs.py has the default for pretrained models
}


def experiment(size: int, recipe: str, seed: int) -> dict[str, float]:
    config = SETTINGS | RECIPES[recipe] | {"size": size, "steps": STEPS_AT_SIZE[size], "seed": seed}
    run = skindeep.train("timm:resnet18.a1_in1k", data("pacs-112-photo.parquet"), config=config)
    audits = {
        name: skindeep.audit(run.model, data(f"pacs-112-{name}.parquet"), probes=[], limit=TEST_IMAGES)
        for name in TARGETS
    }
    accuracies = {name: audit.to_dict()["clean"]["accuracy"] for name, audit in audits.items()}
    return accuracies | {"mean": mean(accuracies.values())}


if __name__ == "__main__":
    found, columns = over_seeds(run_jobs(experiment, list(product(STEPS_AT_SIZE, RECIPES, SEEDS)))), [*TARGETS, "mean"]
    rows = [[*job, len(runs), *(percent(run[key] for run in runs) for key in columns)] for job, runs in found.items()]
    print_table(["Size", "Method", "Seeds", *columns], rows)
    for size in STEPS_AT_SIZE:
        ours, *rivals = (
            [100 * run["mean"] for run in found.get((size, recipe), [])]
            for recipe in ("skindeep", "plain", "randconv-mix", "randconv-image")
        )
        if all(len(means) == len(SEEDS) for means in (ours, *rivals)):
            rival = max(rivals, key=mean)
            gain, error = mean(ours) - mean(rival), math.sqrt((variance(ours) + variance(rival)) / len(SEEDS))
            print(f"At {size} pixels, skindeep minus the best other method: {gain:.1f}, standard error {error:.1f}")
