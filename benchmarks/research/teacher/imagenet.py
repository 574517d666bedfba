"""Is any cue flagged for an ImageNet model on ordinary photos? Takes a folder with one photo of each of its classes.

A swap needs two photos of a class, so the classes are joined into coarse ones, by ranges of their WordNet order.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

import skindeep
from benchmarks.research.shortcuts.photo_models import BACKBONE, MEAN, STD

FIRST_CLASSES = {
    **{"fish": 0, "bird": 7, "reptile": 25, "arachnid": 69, "fowl": 80, "small animal": 101, "water bird": 127},
    **{"sea mammal": 147, "dog": 151, "wild carnivore": 269, "insect": 300, "other animal": 327, "thing": 398},
    **{"food": 924, "scene or plant": 970},
}
COARSE = torch.bucketize(torch.arange(1000), torch.tensor(list(FIRST_CLASSES.values())), right=True) - 1


class Coarse(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.network = timm.create_model(BACKBONE, pretrained=True)

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network(images)
        return torch.stack([logits[:, group == COARSE].amax(1) for group in range(len(FIRST_CLASSES))], 1)


if __name__ == "__main__":
    files = sorted(Path(sys.argv[1]).rglob("n*.JPEG"), key=lambda file: file.name)
    photos = (np.array(ImageOps.fit(Image.open(file).convert("RGB"), (224, 224))) for file in files)
    data = list(zip(photos, COARSE.tolist(), strict=True))
    options = {"mean": MEAN, "std": STD, "classes": list(FIRST_CLASSES), "precision": "bf16"}
    print(skindeep.audit(Coarse(), data, probes=["reliance"], out=sys.argv[2], **options))
