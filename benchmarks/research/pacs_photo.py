"""PACS with photos as the only source, at small scale: every method gets the same number of views."""

import math
from itertools import product
from statistics import mean, variance

import skindeep
from benchmarks.research.common import SEEDS, data, percent, print_table, run_jobs

TARGETS = ("art", "cartoon", "sketch")
SETTINGS = {"size": 112, "steps": 600, "batch_size": 32, "crop": 0.8, "flip": True}
RECIPES = {
    "plain": {"method": "erm", "batch_size": 96},
    "RandConv, mix": {"method": "randconv"},
    "RandConv, image": {"method": "randconv:mix=false,keep=0.5"},
    "skindeep": {"method": "skindeep"},
}


def experiment(recipe: str, seed: int) -> dict[str, float]:
    run = skindeep.train(
        "timm:resnet18.a1_in1k", data("pacs-112-photo.parquet"), config=SETTINGS | RECIPES[recipe], seed=seed
    )
    audits = {name: skindeep.audit(run.model, data(f"pacs-112-{name}.parquet"), probes=[]) for name in TARGETS}
    accuracies = {name: audit.to_dict()["clean"]["accuracy"] for name, audit in audits.items()}
    return accuracies | {"mean": mean(accuracies.values())}


if __name__ == "__main__":
    found, columns = run_jobs(experiment, list(product(RECIPES, SEEDS))), [*TARGETS, "mean"]
    rows = [[recipe, *(percent(found[recipe, seed][key] for seed in SEEDS) for key in columns)] for recipe in RECIPES]
    print_table(["Method", *columns], rows)
    means = {recipe: [100 * found[recipe, seed]["mean"] for seed in SEEDS] for recipe in RECIPES}
    ours, rival = means["skindeep"], max((v for name, v in means.items() if name.startswith("RandConv")), key=mean)
    error = math.sqrt((variance(ours) + variance(rival)) / len(SEEDS))
    print(f"skindeep minus the better RandConv: {mean(ours) - mean(rival):.1f} points, standard error {error:.1f}")
