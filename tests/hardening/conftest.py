import numpy as np
import pytest


def save(path, seed, tint=40):
    """Class 0 is brighter on top and class 1 below. A positive tint makes the first red and the second blue."""
    labels = np.arange(80) % 2
    signs = (1 - 2 * labels)[:, None, None, None]
    cues = np.repeat([6, -6], 4)[:, None, None] + tint * np.array([1, 0, -1])
    images = 128 + signs * cues + np.random.default_rng(seed).normal(0, 4, (80, 8, 8, 3))
    np.savez(path, images=images.astype(np.uint8), labels=labels)
    return path


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return [save(folder / f"{seed}.npz", seed, tint) for seed, tint in enumerate((40, 40, -40))]
