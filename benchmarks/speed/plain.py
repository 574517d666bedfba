"""The plain way: what a competent user writes from the papers. It uses nothing of skindeep."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms
from torchvision.datasets import ImageFolder

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZES = (1, 3, 5, 7)


def radial_mask(side: int, radius: float) -> np.ndarray:
    bins = np.fft.ifftshift(np.arange(side) - side // 2)
    return (bins[:, None] ** 2 + bins**2 <= radius**2).astype(np.float32)


def random_mask(side: int, p: float, seed: int) -> np.ndarray:
    return (torch.rand(3, side, side, generator=torch.Generator().manual_seed(seed)) >= p).float().numpy()


def fourier_filter(images: Tensor, mask: np.ndarray) -> Tensor:
    return torch.from_numpy(np.fft.ifft2(np.fft.fft2(images.numpy()) * mask).real.astype(np.float32))


@torch.no_grad()
def randconv(images: Tensor, size: int) -> Tensor:
    conv = nn.Conv2d(3, 3, size, padding=size // 2, bias=False, device=images.device)
    nn.init.normal_(conv.weight, std=(3 * size**2) ** -0.5)
    share = random.random()
    return share * images + (1 - share) * conv(images)


def digits_network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 64, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 128, 5), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(3200, 1024), nn.ReLU(inplace=True), nn.Linear(1024, 1024), nn.ReLU(inplace=True)),
        nn.Linear(1024, 10),
    )


class Digits(Dataset):
    """Arrays in memory, read as torchvision's MNIST reads them."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self.images, self.labels = arrays["images"], arrays["labels"]
        self.transform = transforms.Compose(
            [transforms.Resize(32), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index]).convert("RGB")), int(self.labels[index])


def photos(folder: Path, side: int, mask: np.ndarray | None = None) -> Dataset:
    filters = [] if mask is None else [partial(fourier_filter, mask=mask)]
    steps = [transforms.Resize((side, side)), transforms.ToTensor(), *filters, transforms.Normalize(MEAN, STD)]
    return ImageFolder(folder, transforms.Compose(steps))


def _loader(data: Dataset, size: int, device: torch.device, most_workers: int, **options: Any) -> DataLoader:
    # On a CPU, workers would only take cores from the model.
    if device.type == "cuda":
        options |= {"num_workers": min(most_workers, torch.get_num_threads()), "pin_memory": True}
        options |= {"persistent_workers": options.get("shuffle", False)}
    return DataLoader(data, size, **options)


@torch.inference_mode()
def predict(network: nn.Module, data: Dataset, device: torch.device) -> np.ndarray:
    batches = _loader(data, 16 if device.type == "cpu" else 64, device, most_workers=16)
    return torch.cat([network(images.to(device, non_blocking=True)).argmax(1) for images, _ in batches]).cpu().numpy()


class Training:
    def __init__(self, network: nn.Module, data: Dataset, size: int, device: torch.device, precision: str) -> None:
        self.network, self.device, self.bf16 = network.to(device).train(), device, precision == "bf16"
        self.optimizer = torch.optim.Adam(network.parameters(), 1e-4)
        self.batches = _endless(_loader(data, size, device, most_workers=4, shuffle=True, drop_last=True))

    def step(self) -> None:
        images, labels = (part.to(self.device, non_blocking=True) for part in next(self.batches))
        views = [randconv(images, random.choice(SIZES)) for _ in range(3)]
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            logits = [self.network(view).float() for view in views]
        log_views = torch.stack(logits).log_softmax(2)
        log_mean = log_views.exp().mean(0).clamp(min=1e-7).log()
        divergence = sum(kl_div(log_mean, view, reduction="batchmean", log_target=True) for view in log_views) / 3
        self.optimizer.zero_grad()
        (cross_entropy(logits[0], labels) + 10 * divergence).backward()
        self.optimizer.step()


def _endless(loader: DataLoader) -> Iterator[list[Tensor]]:
    while True:
        yield from loader
