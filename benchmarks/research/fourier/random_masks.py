"""Does training on a random mask give the worst gap? Few images, so that the models fit them. A seed picks the mask."""

from itertools import product

import skindeep
from benchmarks.research.common import SEEDS, data, over_seeds, percent, print_table, run_jobs
from skindeep.studies.grid import find_grid, read_grid

SETS = {"cifar10": ("cifar10-train-20k", "cifar10-test"), "svhn": ("svhn-train-15k", "svhn-test-10k")}
EPOCHS = {"cifar10": 20, "svhn": 15}
IMAGES = 5000  # for training, and for testing
ROWS = ("Unfiltered", "Radial", "Random")


def experiment(name: str, row: str, seed: int) -> dict[str, float]:
    grid, (train, test) = read_grid(find_grid(f"fourier-{name}"), "small"), (data(f"{f}.parquet") for f in SETS[name])
    filters = {column.name: column.probe.replace("seed=0", f"seed={seed}") for column in grid.tested}
    train += f"#rows=0:{IMAGES}"
    config = grid.settings | {"epochs": EPOCHS[name], "shift": 0, "flip": False, "filters": [filters[row]]}
    model = skindeep.train(grid.model, train, config=config, seed=seed).model

    def errors(images: str, limit: int) -> dict[str, float]:
        audit = skindeep.audit(model, images, probes=[filters["Radial"], filters["Random"]], limit=limit).to_dict()
        entries = {"clean": audit["clean"], **audit["probes"]}
        return {column: 1 - entries[spec]["accuracy"] for column, spec in filters.items()} | {"Gap": audit["gap"]}

    return {"Training error": errors(train, 1000)[row], **errors(test, IMAGES)}


if __name__ == "__main__":
    columns = ["Training error", *ROWS, "Gap"]
    rows = [
        [*job, *(percent(run[key] for run in runs) for key in columns), ", ".join(percent([r["Gap"]]) for r in runs)]
        for job, runs in over_seeds(run_jobs(experiment, list(product(SETS, ROWS, SEEDS)))).items()
    ]
    print_table(["Data", "Trained on", *columns, "Gap with each mask"], rows)
