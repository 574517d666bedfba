"""RandConv in a torchvision pipeline. torch seeds each loader worker anew, so no worker or epoch repeats a kernel."""

import torch
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import FakeData
from torchvision.transforms import v2

import skindeep

transform = v2.Compose(
    [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
        skindeep.RandConv(),  # after Normalize
    ]
)

if __name__ == "__main__":
    # Stand-in data: one picture sixteen times, so that only the kernels tell the results apart.
    dataset = Subset(FakeData(1, (3, 32, 32), transform=transform), [0] * 16)
    loader = DataLoader(dataset, batch_size=4, num_workers=2)
    seen = torch.cat([images for _epoch in range(2) for images, _labels in loader])
    print(f"{len(seen.unique(dim=0))} different images out of {len(seen)}")
