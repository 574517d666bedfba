"""The loss that makes a model agree with itself across views of an image."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def consistency_loss(logits: Sequence[Tensor] | Tensor) -> Tensor:
    """The mean, over views and images, of KL(view ‖ mean of views).

    The sums run in log space and at least float32, so the gradients stay finite for confident half-precision logits.

    Args:
        logits: a tensor (N, classes, ...) for each view, in a list or stacked.

    Example:
        >>> import skindeep, torch
        >>> views = [torch.tensor([[50.0, 0.0]]), torch.tensor([[0.0, 50.0]])]
        >>> round(skindeep.consistency_loss(views).item(), 3)
        0.693
    """
    views = logits if isinstance(logits, Tensor) else torch.stack(list(logits))
    if views.ndim < 3 or views.shape[2] < 2:
        raise ValueError(
            f"Expected views of logits, each (images, classes) with at least 2 classes; found {tuple(views.shape)}."
        )
    log_views = views.to(torch.promote_types(views.dtype, torch.float32)).log_softmax(2)
    log_mean = log_views.logsumexp(0) - math.log(len(views))
    return (log_views.exp() * (log_views - log_mean)).sum(2).mean()
