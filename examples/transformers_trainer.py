"""RandConv in transformers' Trainer, and an audit when it is done. Needs `pip install transformers accelerate`."""

from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import skindeep

CLASSES = ["across", "down"]


def stripes(count: int) -> list[tuple[Tensor, int]]:
    """Stand-in data in [0, 1]: stripes that run across (class 0) or down (class 1)."""
    images = torch.rand(count, 3, 16, 1).expand(-1, -1, -1, 16)
    return [(image.mT if row % 2 else image, row % 2) for row, image in enumerate(images)]


class AugmentingTrainer(transformers.Trainer):
    augment = skindeep.RandConv(mix=True)

    def training_step(self, model: nn.Module, inputs: dict[str, Tensor], *rest: Any) -> Tensor:
        pixels = self.augment(inputs["pixel_values"].to(self.args.device))
        return super().training_step(model, inputs | {"pixel_values": pixels}, *rest)


torch.manual_seed(0)
config = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[16], depths=[1], id2label=dict(enumerate(CLASSES)))
model = transformers.ResNetForImageClassification(config)
rows = [{"pixel_values": (image - 0.5) / 0.25, "labels": label} for image, label in stripes(2560)]

with TemporaryDirectory() as folder:
    arguments = transformers.TrainingArguments(
        folder, num_train_epochs=1, per_device_train_batch_size=32, learning_rate=0.02, report_to="none"
    )
    AugmentingTrainer(model, arguments, train_dataset=rows).train()

# The model brings its class names. One from `from_pretrained` brings its mean and std too.
held_out = [(image, CLASSES[label]) for image, label in stripes(200)]
result = skindeep.audit(model, held_out, mean=0.5, std=0.25, probes=["noise"])
print(result)
