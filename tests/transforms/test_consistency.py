import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax
from scipy.stats import entropy

from skindeep import consistency_loss


@given(st.integers(1, 4), st.integers(1, 5), st.integers(2, 9), st.sampled_from([(), (3, 2)]))
def test_it_is_the_mean_divergence_from_the_mean_view(views, images, classes, space):
    logits = 3 * np.random.default_rng(0).standard_normal((views, images, classes, *space))
    shares = softmax(logits, axis=2)
    expected = np.mean([entropy(view, shares.mean(0), axis=1) for view in shares])
    assert consistency_loss(list(torch.from_numpy(logits))).item() == pytest.approx(expected, abs=1e-12)


def test_for_two_views_it_is_the_jensen_shannon_divergence():
    logits = np.random.default_rng(0).standard_normal((2, 1, 5))
    expected = jensenshannon(*softmax(logits[:, 0], axis=1)) ** 2
    assert consistency_loss(torch.from_numpy(logits)).item() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_confident_logits_give_finite_gradients(dtype):
    logits = torch.tensor([[[200.0, -200, 0]], [[-200, 200, 0]]], dtype=dtype, requires_grad=True)
    loss = consistency_loss(logits)
    loss.backward()
    assert loss.dtype == torch.float32 and loss.item() == pytest.approx(np.log(2))
    assert logits.grad.isfinite().all()


def test_gradients_reach_every_view():
    assert torch.autograd.gradcheck(consistency_loss, torch.randn(3, 2, 4, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("shape", [(8, 10), (3, 8, 1)])
def test_shapes_whose_loss_would_mean_nothing_are_refused(shape):
    with pytest.raises(ValueError, match="Expected views of logits"):
        consistency_loss(torch.zeros(shape))
