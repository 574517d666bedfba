"""Does the audit name a shortcut that is planted at 32 pixels, and pass its twin? See docs/results/shortcuts.md."""

import os
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.utils.data import TensorDataset

import skindeep
from benchmarks.research.common import Job, data, print_table, run_jobs
from benchmarks.research.shortcuts.planting import FAMILIES, SIDE, plant
from skindeep.core.folders import write_file
from skindeep.core.preprocess import Preprocess
from skindeep.cues.finding import Status
from skindeep.data.imageset import open_data
from skindeep.learn.store import Store

SOURCES = {"MNIST": ("mnist-train-10k", "mnist-test"), "CIFAR-10": ("cifar10-train-20k", "cifar10-test")}
AGREEMENTS = "0.9", "0.99", "1.0"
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


def make_sets(source: str, family: str, agreement: str, seed: int) -> tuple[TensorDataset, ...]:
    """For training and validation, and one in which the shortcut is shuffled."""
    training, test = SOURCES[source]
    share = None if agreement == "twin" else float(agreement)

    def planted(name: str, rows: str, share: float | None, part: int) -> TensorDataset:
        images, labels = _load(name, rows)
        return TensorDataset(plant(family, images, labels, share, 3 * seed + part), labels)

    return planted(training, ":", share, 0), planted(test, "2000:3000", share, 1), planted(test, "3000:6000", None, 2)


def trained(train: TensorDataset, source: str, family: str, agreement: str, seed: int) -> nn.Module:
    """It takes images normalized by 0.5, and is kept in the folder that SKINDEEP_MODELS names."""
    network = small_network(seed)
    kept_at = Path(os.environ["SKINDEEP_MODELS"]) / f"{source}-{family}-{agreement}-{seed}.safetensors"
    if not kept_at.exists():
        weights = skindeep.train(network, train, config=TRAINING, seed=seed).model.network.state_dict()
        write_file(kept_at, save({name: value.contiguous() for name, value in weights.items()}))
    network.load_state_dict(load_file(kept_at))
    return network


def experiment(source: str, family: str, agreement: str, seed: int) -> dict[str, Any]:
    """The accuracy on the shuffled test, and what the audit found."""
    train, val, shuffled = make_sets(source, family, agreement, seed)
    model = trained(train, source, family, agreement, seed)
    audit = skindeep.audit(model, val, probes=["reliance"], mean=0.5, std=0.5, seed=seed).to_dict()
    images, labels = shuffled.tensors
    with torch.no_grad():
        accuracy = float((model(images / 127.5 - 1).argmax(1) == labels).float().mean())
    return {"shuffled": accuracy} | {key: audit[key] for key in ("reliance", "shortcuts")}


def with_twins(results: dict[Job, Any]) -> dict[Job, Any]:
    """Each result with its twin's accuracy. Those whose twin has not run are left out."""
    return {
        (source, family, agreement, seed): result | {"twin": twin["shuffled"]}
        for (source, family, agreement, seed), result in results.items()
        if (twin := results.get((source, family, "twin", seed)))
    }


def flags(result: dict[str, Any]) -> list[str]:
    return [name for name, entry in result["reliance"].items() if entry["flagged"]]


def print_statuses(twins: list[dict[str, Any]]) -> None:
    """Only a clear cue passes a rule."""
    found = {cue: [twin["reliance"][cue]["status"] for twin in twins] for cue in twins[0]["reliance"]} if twins else {}
    print_table(["Twins' cue", *Status], [[cue, *map(each.count, Status)] for cue, each in found.items()])
    passed = sum(twin["shortcuts"]["flagged"] == 0 for twin in twins)
    print(f"{passed} of {len(twins)} twins pass the gate shortcuts.flagged<=0.\n")


def print_diagnosis(results: dict[Job, Any]) -> None:
    rows = []
    for source, family in dict.fromkeys(job[:2] for job in results):
        cue = FAMILIES[family].cue
        models = {job[2:]: result for job, result in results.items() if job[:2] == (source, family)}
        twins = [model for (agreement, _), model in models.items() if agreement == "twin"]
        learned = [model for model in models.values() if model["shuffled"] <= model["twin"] - LEARNED]
        named, flagged_twins = sum(cue in flags(model) for model in learned), sum(bool(flags(twin)) for twin in twins)
        others = Counter(name for model in learned for name in flags(model) if name != cue)
        pulls = [[model["reliance"][cue]["pull"] for model in group] for group in (learned, twins)]
        spans = [f"{100 * min(values):z.0f} to {100 * max(values):z.0f}" if values else "" for values in pulls]
        also = ", ".join(f"{name} {count}" for name, count in others.items())
        rows.append([f"{source}, {family}", len(learned), named, also, len(twins), flagged_twins, *spans])
    header = ["Shortcut", "Learned it", "Named", "Other flags", "Twins", "Twins flagged", "Effect", "Twins' effect"]
    print_table(header, rows)
    print_statuses([result for job, result in results.items() if job[2] == "twin"])


if __name__ == "__main__":
    print_diagnosis(with_twins(run_jobs(experiment, [*product(SOURCES, FAMILIES, ("twin", *AGREEMENTS), range(5))])))
