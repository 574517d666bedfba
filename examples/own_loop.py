"""RandConv in your own PyTorch loop: three views of each image, and a loss that makes them agree."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

import skindeep


def stripes(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Stand-in data, already normalized: stripes that run across (class 0) or down (class 1)."""
    labels = torch.randint(2, (count,))
    images = torch.randn(count, 1, 16, 1).expand(-1, 3, -1, 16)
    return torch.where(labels.view(-1, 1, 1, 1) == 0, images, images.mT), labels


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
augment = skindeep.RandConv(kernel_sizes=(1, 3, 5, 7), mix=True)

for _ in range(80):
    images, labels = stripes(32)
    logits = [model(augment(images)) for _ in range(3)]
    loss = cross_entropy(logits[0], labels) + 10 * skindeep.consistency_loss(logits)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

images, labels = stripes(500)
recolored = images * torch.tensor([1.0, -1.0, 0.0]).view(3, 1, 1)
print(f"Accuracy in colors that the data never had: {(model(recolored).argmax(1) == labels).float().mean():.2f}")
