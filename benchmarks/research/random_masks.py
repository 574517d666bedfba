"""Does training on a random mask give the worst gap? Jo and Bengio's rows with fitted models; a seed picks the mask."""

from itertools import product

import skindeep
from benchmarks.research.common import SEEDS, data, over_seeds, percent, print_table, run_jobs
from skindeep.studies.grid import find_grid, read_grid

SETS = {"cifar10": ("cifar10-train-20k", "cifar10-test"), "svhn": ("svhn-train-15k", "svhn-test-10k")}
ROWS = ("Unfiltered", "Radial", "Random")
# The paper's settings otherwise. Its SVHN rate is for 40 times as many images.
FITTED = {"epochs": 60, "lr": 0.1, "warmup": 400, "warmup_lr": 0.01}


def experiment(name: str, row: str, seed: int) -> dict[str, float]:
    grid, (train, test) = read_grid(find_grid(f"fourier-{name}"), "paper"), (data(f"{f}.parquet") for f in SETS[name])
    filters = {column.name: column.probe.replace("seed=0", f"seed={seed}") for column in grid.tested}
    config = grid.settings | FITTED | {"filters": [filters[row]], "seed": seed}
    model = skindeep.train("preact-resnet20", train, config=config).model

    def errors(images: str, limit: int | None = None) -> dict[str, float]:
        audit = skindeep.audit(model, images, probes=[filters["Radial"], filters["Random"]], limit=limit).to_dict()
        entries = {"clean": audit["clean"], **audit["probes"]}
        return {column: 1 - entries[spec]["accuracy"] for column, spec in filters.items()}

    found = errors(test)
    return {"Training error": errors(train, 5000)[row], **found, "Gap": max(found.values()) - min(found.values())}


if __name__ == "__main__":
    groups, columns = (
        over_seeds(run_jobs(experiment, list(product(SETS, ROWS, SEEDS)))),
        ["Training error", *ROWS, "Gap"],
    )
    rows = [
        [*job, *(percent(run[key] for run in runs) for key in columns), ", ".join(percent([r["Gap"]]) for r in runs)]
        for job, runs in groups.items()
    ]
    print_table(["Data", "Trained on", *columns, "Gap with each mask"], rows)
