"""What a GPU needs, as far as a CPU and tensors without data can show it."""

import warnings
from contextlib import nullcontext
from unittest.mock import MagicMock, Mock

import pytest
import torch
from torch import nn

import skindeep
from skindeep.learn import plan
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.methods import METHODS
from skindeep.learn.methods.base import Context
from skindeep.transforms import geometry
from skindeep.transforms.base import Draws
from tests.learn.tiny import make_loop, save_sites, short_spec, weights

LAYOUTS = [torch.channels_last, torch.contiguous_format]


def dense():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(784, 3))


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("layouts", [LAYOUTS, LAYOUTS[::-1]])
def test_a_run_resumes_in_another_memory_layout(tmp_path, monkeypatch, optimizer, layouts):
    load, start = plan.load_model, f"{__file__}:dense"

    def loop_in(layout):
        monkeypatch.setattr(plan, "load_model", lambda *given, **named: load(*given, **named).in_layout(layout))
        loop = make_loop(start, method="erm", optimizer=optimizer, lr=0.003)
        assert loop.trainer.classifier.network[0].weight.is_contiguous(memory_format=layout)
        return loop

    whole, stopped, resumed = map(loop_in, [layouts[0], *layouts])
    for _ in range(4):
        stopped.take_step()
    stopped._save(tmp_path)
    resumed.folder = tmp_path
    torch.testing.assert_close(weights(resumed.run()), weights(whole.run()), atol=2e-5, rtol=0)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_off_cuda_fp16_unscales_before_an_unfused_step(monkeypatch, optimizer):
    def trainer(precision):
        monkeypatch.setattr(plan, "pick_precision", lambda *_, **__: precision)
        return make_loop(f"{__file__}:dense", method="erm", optimizer=optimizer, lr=0.003).trainer

    half, single = trainer("fp16"), trainer("fp32")
    assert not half.optimizer.defaults["fused"] and single.optimizer.defaults["fused"]
    half.scaler = torch.amp.GradScaler("cpu", init_scale=256)
    start = weights(single.classifier)
    for _ in range(3):
        half.advance(), single.advance()
    end = weights(single.classifier)
    assert (weights(half.classifier) - end).norm() < 0.05 * (end - start).norm()


class ClaimsMps(torch.Tensor):
    device = torch.device("mps")


@pytest.mark.parametrize("padding", ["border", "zeros", "reflection"])
def test_on_mps_grid_sample_gets_no_channels_last_input_and_gives_the_same_values(monkeypatch, padding):
    random = torch.Generator().manual_seed(0)
    images = torch.rand(2, 8, 8, 3, generator=random).permute(0, 3, 1, 2)
    y, x = 3 * torch.rand(2, 2, 8, 8, generator=random) - 1.5
    expected = geometry.resample(images, y, x, padding)
    monkeypatch.setattr(geometry, "grid_sample", sample := Mock(wraps=geometry.grid_sample))
    torch.testing.assert_close(
        geometry.resample(images.as_subclass(ClaimsMps), y, x, padding).numpy(), expected.numpy()
    )
    assert sample.call_args.args[0].is_contiguous() and sample.call_args.kwargs["padding_mode"] != "border"


@pytest.mark.parametrize("name", [name for name, method in METHODS.items() if method.suits_graph])
def test_a_method_that_suits_a_graph_reads_no_value(tmp_path, name):
    """A tensor on the meta device has none to read."""
    data = save_sites(tmp_path / "a.parquet")
    objective = make_loop(data=data, groups=["site"], method=short_spec(name)).trainer.objective.to("meta")
    inputs, labels = torch.empty(8, 3, 16, 16, device="meta"), torch.empty(8, dtype=torch.long, device="meta")
    context, recipe = Context(objective.classifier, Draws(8, inputs.device), nullcontext(), labels), objective.recipe
    loss = recipe.loss(recipe.stage(inputs, lambda unmoved: unmoved, context), labels, context)
    assert loss.is_meta and loss.requires_grad


def test_a_graph_that_cannot_apply_names_the_line_that_waits(monkeypatch):
    def step():
        warnings.warn_explicit("called a synchronizing CUDA operation", UserWarning, "/lib/scene.py", 7)

    monkeypatch.setattr(torch, "cuda", MagicMock())
    graphed = Graphed(step, torch.Generator(), required=True)
    with pytest.raises(skindeep.InputError, match=r"the step waits for the GPU in scene\.py, line 7"):
        for _ in range(3):
            graphed()
