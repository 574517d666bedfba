"""Scenes with a known object, and a teacher small enough to need no download."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import skindeep

SIDE = 64


class ToyTeacher(nn.Module):
    """A patch's token is its color, and the class token attends to blue."""

    def __init__(self):
        super().__init__()
        self.register_buffer("waves", 3 * torch.randn(3, 24, generator=torch.Generator().manual_seed(0)))
        self.head = nn.Linear(48, 2)

    def forward(self, images):
        colors = F.adaptive_avg_pool2d(images, 12).flatten(2).mT
        colors = torch.cat([colors.mean(1, keepdim=True), colors], 1)
        tokens = torch.cat([(colors @ self.waves).sin(), (colors @ self.waves).cos()], 2)
        keys = 8 * colors[:, None, :, 2:].expand(-1, -1, -1, 48) / 48**0.5
        seen = F.scaled_dot_product_attention(torch.ones_like(keys), keys, tokens[:, None])[:, 0]
        return self.head(F.layer_norm(torch.cat([seen[:, :1], tokens[:, 1:]], 1), [48])[:, 0])


def scenes(cue=None, count=120, seed=0):
    """A blue square on a backdrop without blue. The cue tells the class, and all else varies at random."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 2
    images, masks = np.zeros((count, 3, SIDE, SIDE), np.float32), np.zeros((count, 1, SIDE, SIDE), bool)
    for image, mask, label in zip(images, masks, labels, strict=True):
        kinds = {
            name: label if name == cue else random.integers(2) for name in ("background", "framing", "tone", "mark")
        }
        side = 26 + 10 * kinds["framing"]
        top, left = (SIDE - side) // 2 + random.integers(-3, 4, 2)
        mask[0, top : top + side, left : left + side] = True
        image[:2] = np.array([0.2, 0.2])[:, None, None] + random.uniform(0, 0.1)
        image[kinds["background"]] += 0.25
        image[:, mask[0]] = np.array([0.1, 0.1, 0.8])[:, None] + np.array([0.3, 0.3, 0.1])[:, None] * kinds["tone"]
        if kinds["mark"] and cue == "mark":
            y, x = random.integers(SIDE - 10, size=2)
            image[:, y : y + 10, x : x + 10] = np.array([1, 1, 0])[:, None, None]
    images += random.uniform(0, 0.03, images.shape).astype(np.float32)
    return torch.from_numpy(images.clip(0, 1)), torch.from_numpy(labels), torch.from_numpy(masks)


class Reads(nn.Module):
    """Answers by one cue of `scenes` alone."""

    def __init__(self, cue):
        super().__init__()
        self.cue, self.scale = cue, nn.Parameter(torch.tensor(20.0))

    def forward(self, images):
        red, green, blue = images.float().unbind(1)
        inside = (blue > 0.5).float()
        score = {
            "background": ((green - red) * (1 - inside)).mean((1, 2)),
            "framing": inside.mean((1, 2)) - (31 / SIDE) ** 2,
            "tone": (images.mean(1) * inside).sum((1, 2)) / inside.sum((1, 2)).clamp(min=1) - 0.46,
            "mark": torch.minimum(red, green).amax((1, 2)) - 0.85,
        }[self.cue]
        return self.scale * torch.stack([-score, score], 1)


def audit(model, images, labels, **options):
    options = {"probes": ["reliance"], "teacher": ToyTeacher(), "classes": ["a", "b"], "precision": "fp32"} | options
    return skindeep.audit(model, torch.utils.data.TensorDataset(images, labels), **options)
