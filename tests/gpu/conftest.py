import pytest
import torch

from skindeep.core.hardware import pick_device, true_float32


@pytest.fixture
def gpu():
    """The device, computing as repeatably as it can."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    with true_float32():
        yield pick_device("cuda")
    torch.backends.cudnn.deterministic = before
