"""A model whose every answer NumPy can work out, and images that it mostly gets right."""

import numpy as np
import torch
from torch import nn

CLASSES = ["cat", "dog", "eel"]
SHAPE = (3, 12, 12)
BIAS = [0.01, 0.0, -0.01]  # so that rounding does not decide on a flat image


def matrix(seed=0):
    weights = np.random.default_rng(seed).standard_normal((len(CLASSES), *SHAPE))
    return (weights - weights.mean((2, 3), keepdims=True)).reshape(len(CLASSES), -1)


def linear(weights=None):
    layer = nn.Linear(np.prod(SHAPE), len(CLASSES))
    layer.bias.data = torch.tensor(BIAS)
    layer.weight.data = torch.tensor(matrix() if weights is None else weights, dtype=torch.float32)
    return nn.Sequential(nn.Flatten(), layer)


def logits(images, weights=None):
    """For floats in [0, 1]."""
    return images.reshape(len(images), -1) @ (matrix() if weights is None else weights).T + BIAS


def answers(images, weights=None):
    return logits(images, weights).argmax(1)


def arrays(count=90, seed=0):
    """Pixels, and labels of which every tenth is not the model's answer."""
    pixels = np.random.default_rng([1, seed]).integers(256, size=(count, *SHAPE), dtype=np.uint8)
    return pixels, (answers(pixels / 255) + (np.arange(count) % 10 == 0)) % len(CLASSES)


def dataset(count=90, seed=0):
    pixels, labels = arrays(count, seed)
    return list(zip(torch.from_numpy(pixels), labels.tolist(), strict=True))


def save(path, count=90, seed=0, classes=CLASSES):
    pixels, labels = arrays(count, seed)
    numbers = [classes.index(CLASSES[label]) for label in labels]
    np.savez(path, images=pixels.transpose(0, 2, 3, 1), labels=numbers, classes=classes)
    return path


def low_pass(images, frequency):
    bins = np.fft.fftfreq(images.shape[-1])
    return np.fft.ifft2(np.fft.fft2(images) * (np.hypot(bins[:, None], bins) <= frequency + 1e-12)).real
