"""A study that runs in a second: bright bars, a linear model, and a log of every training step."""

import numpy as np

MODEL = """
import os, signal
from torch import nn

class Net(nn.Sequential):
    def forward(self, x):
        if self.training and (log := os.environ.get("STEP_LOG")):
            with open(log, "ab", buffering=0) as file:
                file.write(b".")
                if file.tell() == int(os.environ.get("DIE_AT_STEP", 0)):
                    os.kill(os.getpid(), signal.SIGKILL)
        return super().forward(x)

def net():
    return Net(nn.Flatten(), nn.Linear(3 * 8 * 8, 4))
"""

GRID = """
model = "model.py:net"
train = ["train"]
seeds = [0, 1]
settings = { steps = 10, batch_size = 8, lr = 0.01, precision = "fp32" }
data = { train = "train.npz", near = "near.npz", far = {} }
columns = [
  { name = "Near", test = "near" },
  { name = "Low", test = "near", probe = "radial:r=1" },
  { name = "Far", test = "far" },
  { name = "Mean", mean = ["Near", "Far"] },
  { name = "Gap", gap = ["Near", "Low"] },
]

[[rows]]
name = "Plain"
settings.method = "erm"
published = { Near = [90, 1.5], Low = 70, Far = 50 }

[[rows]]
name = "RandConv"
"""
STEPS = 2 * 2 * 10


def write_bars(path, seed, noise=170):
    labels = np.arange(40) % 4
    images = np.random.default_rng(seed).integers(0, noise, (40, 8, 8, 3), np.uint8)
    images[np.arange(40), 2 * labels] += 255 - noise
    np.savez(path, images=images, labels=labels)


def write_study(folder, grid=GRID):
    folder.mkdir(exist_ok=True)
    for seed, name in enumerate(("train", "near", "far")):
        write_bars(folder / f"{name}.npz", seed, 230 if name == "far" else 170)
    (folder / "model.py").write_text(MODEL)
    (folder / "tiny.toml").write_text(grid)
    return folder / "tiny.toml"
