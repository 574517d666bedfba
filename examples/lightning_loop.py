"""RandConv in a Lightning module, and an audit when it is trained. Needs `pip install lightning`."""

import lightning
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import skindeep


def stripes(count: int) -> TensorDataset:
    """Stand-in data in [0, 1]: stripes that run across (class 0) or down (class 1)."""
    labels = torch.randint(2, (count,))
    images = torch.rand(count, 3, 16, 1).expand(-1, -1, -1, 16)
    return TensorDataset(torch.where(labels.view(-1, 1, 1, 1) == 0, images, images.mT), labels)


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 2)
        )
        self.augment = skindeep.RandConv(mix=True)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs)

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, labels = batch
        inputs = (images - 0.5) / 0.25  # RandConv comes after normalization
        logits = [self(self.augment(inputs)) for _ in range(3)]
        return cross_entropy(logits[0], labels) + 10 * skindeep.consistency_loss(logits)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


torch.manual_seed(0)
model = Model()
trainer = lightning.Trainer(max_epochs=1, devices=1, logger=False, enable_checkpointing=False)
trainer.fit(model, DataLoader(stripes(2560), batch_size=32))

result = skindeep.audit(model, stripes(200), mean=0.5, std=0.25, classes=["across", "down"], probes=["noise"])
print(result)
