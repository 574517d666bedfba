"""Averages of weights. Part of the way back to the start, or to the control, often costs less than it wins back."""

from collections.abc import Iterator
from copy import deepcopy

import torch

from skindeep.models.classifier import Classifier


def averages(tuned: Classifier, control: Classifier, start: Classifier | None) -> Iterator[tuple[str, Classifier]]:
    """The candidates for the hardened model, by name. Of equals, the first wins."""
    yield "the fine-tuning as it is", tuned
    if start is not None:  # any further back, most of the gain at a site is lost
        yield "average with 25% of the start", _moved(tuned, start, 0.25)
    yield "average with 50% of the control", _moved(tuned, control, 0.5)
    yield "the control's weights", _moved(tuned, control, 1)


def _moved(model: Classifier, toward: Classifier, share: float) -> Classifier:
    moved, others = deepcopy(model), toward.network.state_dict()
    # All blends are made before any is stored, since tied weights appear under several names.
    blends = {
        name: torch.where(value == others[name], value, value.lerp(others[name], share))  # a mask may be infinite
        for name, value in model.network.state_dict().items()
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    }
    moved.network.load_state_dict(blends, strict=False)
    return moved
