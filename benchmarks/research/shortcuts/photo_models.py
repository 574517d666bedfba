"""ImageNet's ResNet-18 with its last stage fitted to photos that hold a shortcut, or to those of its twin."""

import copy
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse
from torch.utils.data import TensorDataset

from benchmarks.research.common import data
from benchmarks.research.shortcuts.photo_planting import FAMILIES, SIDE, Shortcut, plant
from skindeep.core.folders import write_file
from skindeep.core.hardware import autocast, pick_precision

BACKBONE = "resnet18.tv_in1k"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAINING_IMAGES, TEST_IMAGES, STEPS, BATCH = 640, 300, 60, 32
CPU = torch.device("cpu")
PRECISION = pick_precision("auto", CPU, training=True)


class Task(NamedTuple):
    file: str
    classes: tuple[tuple[int, ...], ...]  # for each class of the task, the file's labels that it joins


def _each(*labels: int) -> tuple[tuple[int, ...], ...]:
    return tuple((label,) for label in labels)


TASKS = {
    "art7": Task("pacs-112-art", _each(*range(7))),
    "art2": Task("pacs-112-art", ((0, 2, 3), (1, 4, 5))),
    "cartoon2": Task("pacs-112-cartoon", ((0, 1), (2, 4))),
    "photo7": Task("pacs-112-photo", _each(*range(7))),
    "photo2": Task("pacs-112-photo", ((0, 2), (1, 4))),
    "field12": Task("leaves-field", _each(*range(12))),
    "field2": Task("leaves-field", ((0, 1, 2, 3), (4, 5, 6, 7, 8))),  # pepper or potato, against tomato
}


class Case(NamedTuple):
    """The same shortcut in three sets. In `shuffled`, and in all of a twin's, it is unrelated to the label."""

    shortcut: Shortcut
    train: TensorDataset
    test: TensorDataset
    shuffled: TensorDataset


@cache
def load_photos(task: Task) -> tuple[Tensor, Tensor]:
    classes = {label: index for index, labels in enumerate(task.classes) for label in labels}
    rows = [row for row in pq.read_table(data(f"{task.file}.parquet")).to_pylist() if row["label"] in classes]
    photos = [
        np.asarray(Image.open(BytesIO(row["image"]["bytes"])).convert("RGB").resize((SIDE, SIDE))) for row in rows
    ]
    return torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2), torch.tensor([classes[row["label"]] for row in rows])


def make_case(task: str, family: str, twin: bool, seed: int) -> Case:
    (photos, labels), random = load_photos(TASKS[task]), np.random.default_rng(seed)
    shortcut = FAMILIES[family](len(TASKS[task].classes), random)
    order, unrelated = torch.from_numpy(random.permutation(len(labels))), labels[random.permutation(len(labels))]
    held_out = min(TEST_IMAGES, len(labels) // 2)
    test, train = order[:held_out], order[held_out:][:TRAINING_IMAGES]

    def planted(rows: Tensor, variants: Tensor) -> TensorDataset:
        return TensorDataset(plant(shortcut, photos[rows], variants[rows]), labels[rows])

    shuffled = planted(test, unrelated)
    if twin:
        return Case(shortcut, planted(train, unrelated), shuffled, shuffled)
    return Case(shortcut, planted(train, labels), planted(test, labels), shuffled)


@cache
def _pretrained() -> tuple[nn.Module, nn.Module]:
    """The frozen stages, with BatchNorm folded in for speed, and the last."""
    network = timm.create_model(BACKBONE, pretrained=True).eval()
    early = nn.Sequential(*list(network.children())[:7])  # up to and with layer3
    return fuse(early).requires_grad_(False).to(memory_format=torch.channels_last), network.layer4


def untrained(classes: int) -> nn.Sequential:
    """The frozen part, then the part to fit. It takes images normalized by MEAN and STD."""
    early, last = _pretrained()
    head = nn.Linear(512, classes)
    for parameter in head.parameters():
        nn.init.zeros_(parameter)
    late = nn.Sequential(copy.deepcopy(last), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    return nn.Sequential(early, late.to(memory_format=torch.channels_last)).eval()


def _normalized(photos: Tensor) -> Tensor:
    mean, std = torch.tensor([MEAN, STD]).view(2, 3, 1, 1)
    return (photos / 255 - mean) / std


@torch.no_grad()
def outputs(network: nn.Module, photos: Tensor) -> Tensor:
    with autocast(CPU, PRECISION):
        return torch.cat([network(_normalized(part)) for part in photos.split(BATCH)])


def fit(train: TensorDataset, seed: int) -> nn.Sequential:
    photos, labels = train.tensors
    network = untrained(int(labels.max()) + 1)
    features, late = outputs(network[0], photos), network[1].train()
    optimizer = torch.optim.AdamW(late.parameters(), 1e-3, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=STEPS, pct_start=0.15)
    for rows in torch.randint(len(labels), (STEPS, BATCH), generator=torch.Generator().manual_seed(seed)):
        with autocast(CPU, PRECISION):
            loss = nn.functional.cross_entropy(late(features[rows]), labels[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def fitted(train: TensorDataset, seed: int, kept_at: Path) -> nn.Sequential:
    if kept_at.exists():
        network = untrained(int(train.tensors[1].max()) + 1)
        network[1].load_state_dict(load_file(kept_at))
        return network
    network = fit(train, seed)
    write_file(kept_at, save({name: value.contiguous() for name, value in network[1].state_dict().items()}))
    return network


def accuracy(network: nn.Module, images: TensorDataset) -> float:
    photos, labels = images.tensors
    return float((outputs(network, photos).argmax(1) == labels).float().mean())
