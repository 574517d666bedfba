"""Does the audit name a planted shortcut, and does `harden` remove it?"""

from itertools import product
from statistics import mean
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import skindeep
from benchmarks.research.common import SEEDS, data, percent, print_table, run_jobs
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


def _load(name: str, rows: str) -> tuple[Tensor, Tensor]:
    images = open_data(f"{data(name)}.parquet#rows={rows}")
    store, names = Store([images], Preprocess((SIDE, SIDE)), torch.device("cpu")), list(images.source.order)
    return store.held.permute(0, 3, 1, 2) / 255, torch.tensor([names.index(label) for label in store.labels])


def experiment(source: str, family: str, seed: int) -> dict[str, Any]:
    training, test = SOURCES[source]
    parts = {"train": _load(training, ":"), "val": _load(test, "2000:3000"), "test": _load(test, "3000:6000")}

    def planted(part: str, agreement: float | None) -> TensorDataset:
        images, labels = parts[part]
        return TensorDataset(plant(family, images, labels, agreement, 3 * seed + list(parts).index(part)), labels)

    shifts, results = {"shuffled": planted("test", None)}, {}
    for name in ("twin", *AGREEMENTS):
        train, val = (planted(part, None if name == "twin" else float(name)) for part in ("train", "val"))
        model = skindeep.train(small_network(seed), train, config=TRAINING, seed=seed).model
        if name in CURED:
            report = skindeep.harden(model, train, val=val, shifts=shifts, seed=seed).to_dict()
        else:
            report = {"before": skindeep.audit(model, val, probes=["reliance"], shifts=shifts, seed=seed).to_dict()}
        audits = {key: report[key] for key in ("before", "control", "after") if key in report}
        results[name] = {key: audit["shifts"]["shuffled"]["accuracy"] for key, audit in audits.items()}
        for cue, found in report["before"]["reliance"].items():
            results[name][cue] = {key: found[key] for key in ("pull", "flagged")}
    return results


def print_diagnosis(results: dict[tuple[Any, ...], Any]) -> None:
    rows = []
    for source, family in product(SOURCES, FAMILIES):
        cue = FAMILIES[family].cue
        other = "color" if cue == "texture" else "texture"
        runs = [results[source, family, seed] for seed in SEEDS]
        twins = [run["twin"] for run in runs]
        learned = [
            run[name] for run in runs for name in AGREEMENTS if run[name]["before"] <= run["twin"]["before"] - LEARNED
        ]
        counts = [sum(model[key]["flagged"] for model in learned) for key in (cue, other)]
        flagged_twins = sum(twin[cue]["flagged"] or twin[other]["flagged"] for twin in twins)
        pulls = [[model[cue]["pull"] for model in models] for models in (learned, twins)]
        spans = [f"{min(values):.2f} to {max(values):.2f}" if values else "" for values in pulls]
        rows.append([f"{source}, {family}", len(learned), *counts, len(twins), flagged_twins, *spans])
    total = ["All", *(sum(row[column] for row in rows) for column in range(1, 6)), "", ""]
    header = [
        "Shortcut",
        "Learned it",
        "Its cue flagged",
        "Other cue flagged",
        "Twins",
        "Twins flagged",
        "Pull",
        "Twins' pull",
    ]
    print_table(header, [*rows, total])


def print_cures(results: dict[tuple[Any, ...], Any]) -> None:
    rows = []
    for name, source, family in product(CURED, SOURCES, FAMILIES):
        runs = [results[source, family, seed] for seed in SEEDS]
        twin = [run["twin"]["before"] for run in runs]
        before, control, after = ([run[name][key] for run in runs] for key in ("before", "control", "after"))
        lost = mean(twin) - mean(before)
        rows.append(
            [
                f"{source}, {family}",
                f"{float(name):.0%}",
                *map(percent, (before, control, after, twin)),
                f"{(mean(after) - mean(before)) / lost:.2f}" if lost >= LEARNED else "not learned",
            ]
        )
    print_table(["Shortcut", "Agreement", "Before", "Control", "Hardened", "Twin", "Recovered"], rows)


if __name__ == "__main__":
    found = run_jobs(experiment, list(product(SOURCES, FAMILIES, SEEDS)))
    print_diagnosis(found)
    print_cures(found)
