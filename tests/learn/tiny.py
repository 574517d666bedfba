"""Data and models small enough to train in a blink. Also a FILE.py model: tiny.py:network."""

import io

import numpy as np
import pyarrow as pa
import torch
from PIL import Image
from pyarrow import parquet
from torch import nn

from skindeep.core.options import Columns, ModelOptions
from skindeep.data.imageset import open_data, open_unlabelled
from skindeep.learn.methods import METHODS
from skindeep.learn.ranks import Ranks
from skindeep.workflows.train import Plan, prepare

MODEL = f"{__file__}:network"
CPU = torch.device("cpu")
# Rounds early enough for a run of a few steps.
_EARLY = {"gud": "gud:rounds=2,every=3,ascents=2", "m-ada": "m-ada:rounds=2,every=3,ascents=2,encoder_steps=2"}


# Those that take steps, on data without groups.
UNGROUPED = [name for name, method in METHODS.items() if name not in ("group-dro", "head")]


def short_spec(method):
    return _EARLY.get(method, method)


def network():
    return nn.Sequential(
        *(nn.Conv2d(3, 6, 3, padding=1), nn.BatchNorm2d(6), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(24, 3)),
    )


def pictures(count=48, side=16, seed=0):
    """Noise in which the class is the brightest channel."""
    images = torch.randint(0, 160, (count, 3, side, side), generator=torch.Generator().manual_seed(seed))
    for row in range(count):
        images[row, row % 3] += 90
    return [(image, row % 3) for row, image in enumerate(images.byte())]


def save_pictures(path, count=48, side=16, seed=0):
    images, labels = zip(*pictures(count, side, seed), strict=True)
    np.savez(path, images=torch.stack(images).permute(0, 2, 3, 1).numpy(), labels=np.array(labels))
    return path


def save_table(path, images, labels, **columns):
    """A Parquet file, which can hold columns beside the images."""
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(file, "PNG")
    parquet.write_table(pa.table({"image": [file.getvalue() for file in files], "label": labels, **columns}), path)
    return path


def save_sites(path, count=48, seed=0):
    """`pictures`, of which a quarter come from the site "b"."""
    images, labels = zip(*pictures(count, seed=seed), strict=True)
    sites, patients = ["a" if row % 4 else "b" for row in range(count)], [f"p{seed + row // 2}" for row in range(count)]
    return save_table(
        path, images, labels, site=sites, half=[row < count / 2 for row in range(count)], patient=patients
    )


def make_loop(
    model=MODEL, data=None, device=CPU, ranks=None, val=None, groups=(), unlabelled=None, teacher=None, **settings
):
    """A setting of None takes the product's default."""
    settings = {"steps": 8, "batch_size": 8, "precision": "fp32"} | settings
    settings = {key: value for key, value in settings.items() if value is not None}
    plan = Plan(
        model,
        [open_data(data or pictures())],
        settings,
        ModelOptions(),
        val and open_data(val),
        columns=Columns(groups),
        unlabelled=unlabelled and open_unlabelled(unlabelled),
        teacher=teacher,
    )
    return prepare(plan, device, ranks or Ranks())[0]


def weights(module):
    return torch.cat([value.detach().flatten().float().cpu() for value in module.state_dict().values()])
