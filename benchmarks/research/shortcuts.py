"""Does the audit name a planted shortcut, and does `harden` remove it?"""

from functools import cache
from itertools import product
from statistics import mean
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import skindeep
from benchmarks.research.common import SEEDS, Job, data, over_seeds, percent, print_table, run_jobs
from benchmarks.research.planting import FAMILIES, SIDE, plant
from skindeep.core.preprocess import Preprocess
from skindeep.data.imageset import open_data
from skindeep.learn.store import Store

SOURCES = {"MNIST": ("mnist-train-10k", "mnist-test"), "CIFAR-10": ("cifar10-train-20k", "cifar10-test")}
AGREEMENTS, CURED = ("0.9", "0.99", "1.0"), ("0.99", "1.0")
TRAINING = {"method": "erm", "steps": 1000, "batch_size": 64, "lr": 3e-3, "shift": 2, "mean": 0.5, "std": 0.5}
# Points of accuracy below its twin, on the shuffled test, at which a model counts as having learned the shortcut.
LEARNED = 0.1


def small_network(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)),
    )


@cache
def _load(name: str, rows: str) -> tuple[Tensor, Tensor]:
    images = open_data(f"{data(name)}.parquet#rows={rows}")
    store, names = Store([images], Preprocess((SIDE, SIDE)), torch.device("cpu")), list(images.source.order)
    return store.held.permute(0, 3, 1, 2) / 255, torch.tensor([names.index(label) for label in store.labels])


def experiment(source: str, family: str, agreement: str, seed: int) -> dict[str, Any]:
    """Accuracies on the shuffled test, and the first audit's verdict on each cue."""
    training, test = SOURCES[source]
    share = None if agreement == "twin" else float(agreement)

    def planted(name: str, rows: str, share: float | None, part: int) -> TensorDataset:
        images, labels = _load(name, rows)
        return TensorDataset(plant(family, images, labels, share, 3 * seed + part), labels)

    train, val = planted(training, ":", share, 0), planted(test, "2000:3000", share, 1)
    shifts = {"shuffled": planted(test, "3000:6000", None, 2)}
    model = skindeep.train(small_network(seed), train, config=TRAINING, seed=seed).model
    if agreement in CURED:
        report = skindeep.harden(model, train, val=val, shifts=shifts, seed=seed).to_dict()
    else:
        report = {"before": skindeep.audit(model, val, probes=["reliance"], shifts=shifts, seed=seed).to_dict()}
    audits = {key: report[key] for key in ("before", "control", "after") if key in report}
    return {key: audit["shifts"]["shuffled"]["accuracy"] for key, audit in audits.items()} | {
        cue: {key: found[key] for key in ("pull", "flagged")} for cue, found in report["before"]["reliance"].items()
    }


def with_twins(results: dict[Job, Any]) -> dict[Job, Any]:
    """Each result with its twin's accuracy. Those whose twin has not run are left out."""
    return {
        (source, family, agreement, seed): result | {"twin": twin["before"]}
        for (source, family, agreement, seed), result in results.items()
        if (twin := results.get((source, family, "twin", seed)))
    }


def print_diagnosis(results: dict[Job, Any]) -> None:
    rows = []
    for source, family in dict.fromkeys(job[:2] for job in results):
        cue = FAMILIES[family].cue
        other = "color" if cue == "texture" else "texture"
        models = {job[2:]: result for job, result in results.items() if job[:2] == (source, family)}
        twins = [model for (agreement, _), model in models.items() if agreement == "twin"]
        learned = [model for model in models.values() if model["before"] <= model["twin"] - LEARNED]
        counts = [sum(model[key]["flagged"] for model in learned) for key in (cue, other)]
        flagged_twins = sum(twin[cue]["flagged"] or twin[other]["flagged"] for twin in twins)
        pulls = [[model[cue]["pull"] for model in group] for group in (learned, twins)]
        spans = [f"{min(values):.2f} to {max(values):.2f}" if values else "" for values in pulls]
        rows.append([f"{source}, {family}", len(learned), *counts, len(twins), flagged_twins, *spans])
    total = ["All", *(sum(row[column] for row in rows) for column in range(1, 6)), "", ""]
    header = ["Shortcut", "Learned it", "Its cue flagged", "Other cue flagged", "Twins", "Twins flagged"]
    print_table([*header, "Pull", "Twins' pull"], [*rows, total])


def print_cures(results: dict[Job, Any]) -> None:
    rows, groups = [], over_seeds(results)
    for agreement, source, family in product(CURED, SOURCES, FAMILIES):
        if runs := groups.get((source, family, agreement)):
            columns = [[run[key] for run in runs] for key in ("before", "control", "after", "twin")]
            before, _, after, twin = map(mean, columns)
            recovered = f"{(after - before) / (twin - before):.2f}" if twin - before >= LEARNED else "not learned"
            rows.append(
                [f"{source}, {family}", f"{float(agreement):.0%}", len(runs), *map(percent, columns), recovered]
            )
    print_table(["Shortcut", "Agreement", "Seeds", "Before", "Control", "Hardened", "Twin", "Recovered"], rows)


if __name__ == "__main__":
    found = with_twins(run_jobs(experiment, list(product(SOURCES, FAMILIES, ("twin", *AGREEMENTS), SEEDS))))
    print_diagnosis(found)
    print_cures(found)
