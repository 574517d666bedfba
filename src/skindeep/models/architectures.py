"""The built-in networks."""

import re
from functools import partial

from torch import Tensor, nn

from skindeep.core.errors import require
from skindeep.core.preprocess import Preprocess
from skindeep.models.classifier import History, Loaded
from skindeep.models.spectral_conv import SpectralConv2d

NAMES = ("digits", "convnet7", "preact-resnet20", "preact-resnet92", "preact-resnet200")


def digits() -> nn.Module:
    # Pooling before the ReLU gives the same function with a quarter of the work.
    return nn.Sequential(
        *(nn.Conv2d(3, 64, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(SpectralConv2d(64, 128, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(128 * 5 * 5, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)),
    )


def convnet7() -> nn.Module:
    """Cheap enough to train on CIFAR-10 with a CPU: pooling early leaves little work at full size."""
    layers: list[nn.Module] = []
    inputs = 3
    for index, width in enumerate((32, 64, 64, 128, 128, 256, 256)):
        layers.append(nn.Conv2d(inputs, width, 3, padding=1, bias=False))
        layers += [nn.MaxPool2d(2)] if index in (0, 2, 4) else []
        layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
        inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10))


def _activate(channels: int) -> nn.Sequential:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.ReLU(inplace=True))


class Bottleneck(nn.Module):
    """The pre-activation block of He et al. (2016)."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.activate = _activate(inputs)
        self.residual = nn.Sequential(
            *(nn.Conv2d(inputs, width, 1, bias=False), _activate(width)),
            *(nn.Conv2d(width, width, 3, stride, 1, bias=False), _activate(width)),
            nn.Conv2d(width, 4 * width, 1, bias=False),
        )
        self.project = nn.Conv2d(inputs, 4 * width, 1, stride, bias=False) if inputs != 4 * width else None

    def forward(self, x: Tensor) -> Tensor:
        activated = self.activate(x)
        return self.residual(activated) + (x if self.project is None else self.project(activated))


def preact_resnet(depth: int) -> nn.Module:
    require(
        depth % 9 == 2 and 11 <= depth <= 1001,
        f"The depth of preact-resnetN must be 9n+2, from 11 to 1001, such as 20, 92 or 200; found {depth}.",
    )
    layers: list[nn.Module] = [nn.Conv2d(3, 16, 3, padding=1, bias=False)]
    inputs = 16
    for width, stride in ((16, 1), (32, 2), (64, 2)):
        for index in range(depth // 9):
            layers.append(Bottleneck(inputs, width, 1 if index else stride))
            inputs = 4 * width
    network = nn.Sequential(*layers, _activate(inputs), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 10))
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return network


def built_in(name: str) -> Loaded | None:
    depth = re.fullmatch(r"preact-resnet(\d{1,9})", name)
    build = partial(preact_resnet, int(depth[1])) if depth else {"digits": digits, "convnet7": convnet7}.get(name)
    if build is None:
        return None
    return Loaded(
        build(),
        {"kind": "built-in", "name": name},
        Preprocess((32, 32), mean=(0.5,) * 3, std=(0.5,) * 3),
        history=History(complete=True),
        trained=False,
    )
