"""The `skindeep` method on the digits benchmark, with its own optimizer and with the published one."""

from functools import cache
from itertools import product
from statistics import mean

import skindeep
from benchmarks.research.common import SEEDS, data, over_seeds, percent, print_table, run_jobs
from skindeep.core.hardware import pick_device
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.learn.settings import DIGITS_PROTOCOL
from skindeep.learn.store import Store
from skindeep.models.classifier import Classifier
from skindeep.studies.evaluation import accuracy

TARGETS = {"MNIST-M": "mnist-m-test", "SVHN": "svhn-test-10k", "USPS": "usps-test"}
STEPS = (3000, 10_000)
RECIPES = {
    "skindeep": {"method": "skindeep"},
    "published-optimizer": {"method": "skindeep", "average": 0, **DIGITS_PROTOCOL},
    "no-warp": {"method": "skindeep:warp=false"},
}


@cache
def _held(file: str) -> Store:
    return Store([open_data(data(f"{file}.parquet"))], Preprocess((32, 32)), pick_device(None))


def on_targets(model: Classifier) -> list[float]:
    """The accuracies, from images that are decoded only once, for a look in the middle of a run."""
    return [accuracy(model, _held(file)) for file in TARGETS.values()]


def experiment(recipe: str, steps: int, seed: int) -> dict[str, float]:
    run = skindeep.train("digits", data("mnist-train-10k.parquet"), config=RECIPES[recipe], steps=steps, seed=seed)
    shifts = {name: data(f"{file}.parquet") for name, file in TARGETS.items()}
    audit = skindeep.audit(run.model, data("mnist-test.parquet"), probes=[], shifts=shifts).to_dict()
    accuracies, record = {name: shift["accuracy"] for name, shift in audit["shifts"].items()}, run.to_dict()
    views = record["views"] * record["settings"]["steps"] * record["settings"]["batch_size"]
    return {
        "MNIST": audit["clean"]["accuracy"],
        **accuracies,
        "Mean of three": mean(accuracies.values()),
        "views": views,
    }


if __name__ == "__main__":
    found, columns = run_jobs(experiment, list(product(RECIPES, STEPS, SEEDS))), ["MNIST", *TARGETS, "Mean of three"]
    rows = [
        [recipe, f"{runs[0]['views']:,}", len(runs), *(percent(run[key] for run in runs) for key in columns)]
        for (recipe, _), runs in over_seeds(found).items()
    ]
    print_table(["Recipe", "Views", "Seeds", *columns], rows)
