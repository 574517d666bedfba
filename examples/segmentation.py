"""GIN in a MONAI pipeline: a segmenter that learns from one kind of scan, and works on another."""

import torch
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, NormalizeIntensityd
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

import skindeep


def scans(count: int, contrast: float) -> list[dict[str, torch.Tensor]]:
    """Stand-in data: a round organ in noise, brighter or darker than what surrounds it."""
    places = torch.cartesian_prod(*[torch.arange(16.0)] * 2).view(1, 16, 16, 2)
    organs = [((places - 4 - 8 * torch.rand(2)).norm(dim=3) < 3.5).float() for _ in range(count)]
    return [{"image": contrast * organ + 0.05 * torch.randn_like(organ), "label": organ} for organ in organs]


def trained(transform: Compose) -> nn.Module:
    model = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 1, 3, padding=1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    for batch in DataLoader(Dataset(scans(400, contrast=1), transform), batch_size=8):
        loss = binary_cross_entropy_with_logits(model(batch["image"].as_tensor()), batch["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


torch.manual_seed(0)
normalize = NormalizeIntensityd("image")
for name, steps in {"Plain": [normalize], "GIN": [normalize, skindeep.GIN().for_monai("image"), normalize]}.items():
    (other,) = DataLoader(Dataset(scans(50, contrast=-1), normalize), batch_size=50)
    found, truth = trained(Compose(steps).set_random_state(0))(other["image"].as_tensor()) > 0, other["label"]
    print(f"{name}: Dice on scans with a dark organ {2 * (found * truth).sum() / (found.sum() + truth.sum()):.2f}")
