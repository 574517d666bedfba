"""What a GPU needs, as far as a CPU can show it."""

import json
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import skindeep
from skindeep.learn import plan
from skindeep.learn.methods import METHODS
from skindeep.learn.methods.base import Context
from skindeep.transforms import geometry
from skindeep.transforms.base import Draws
from tests.cues.scenes import Reads, ToyTeacher, scenes
from tests.learn.tiny import make_loop, pictures, save_sites, short_spec, weights
from tests.other_device import DEVICE, other_device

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


@pytest.mark.parametrize("padding", ["border", "zeros", "reflection"])
def test_on_mps_grid_sample_gets_no_channels_last_input_and_gives_the_same_values(monkeypatch, padding):
    random = torch.Generator().manual_seed(0)
    images = torch.rand(2, 8, 8, 3, generator=random).permute(0, 3, 1, 2)
    y, x = 3 * torch.rand(2, 2, 8, 8, generator=random) - 1.5
    expected = geometry.resample(images, y, x, padding)
    monkeypatch.setattr(geometry, "grid_sample", sample := Mock(wraps=geometry.grid_sample))
    with other_device():
        found = geometry.resample(*(part.to("mps") for part in (images, y, x)), padding).cpu()
    torch.testing.assert_close(found, expected)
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


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([torch.ones(3), there[1:]]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.detach().numpy(),
        lambda there: there.double(),
        lambda there: nn.Linear(3, 1)(there),
        lambda there: nn.Linear(3, 1).to(there.device)(there.cpu()),
        lambda there: torch.rand(3, device=there.device, generator=torch.Generator()),
        lambda there: torch.rand(3, generator=torch.Generator(there.device)),
    ],
)
def test_the_other_device_refuses_what_a_real_one_does(fault):
    fault(torch.ones(3))
    with other_device(), pytest.raises((RuntimeError, TypeError), match="device"):
        fault(torch.ones(3).to("mps"))


@pytest.mark.parametrize("name", METHODS)
def test_each_method_trains_on_another_device_as_on_the_cpu(tmp_path, name):
    asked = {"data": save_sites(tmp_path / "a.parquet"), "groups": ["site"], "method": short_spec(name), "steps": 4}
    asked |= {"optimizer": "sgd", "crop": 0.8, "shift": 1, "turn": True, "average": 0.5}
    with other_device():
        model = make_loop(device=DEVICE, **asked).run()
        assert {tensor.device for tensor in model.state_dict().values()} == {DEVICE}
    torch.testing.assert_close(weights(model), weights(make_loop(**asked).run()), atol=1e-3, rtol=0)


def test_an_audit_on_another_device_gives_the_cpus_figures(tmp_path):
    data, shift = (TensorDataset(*scenes(cue, 120)[:2]) for cue in ("background", None))

    def audit(device):
        asked = {"shifts": {"new": shift}, "teacher": ToyTeacher(), "classes": ["0", "1"], "precision": "fp32"}
        return skindeep.audit(Reads("background"), data, device=device, out=tmp_path / device, **asked).to_dict()

    with other_device() as rules:
        found = audit("mps")
    expected = audit("cpu")
    assert rules.operations > 100
    assert found["probes"].keys() == expected["probes"].keys() and found["warnings"] == expected["warnings"]
    assert found["shifts"]["new"]["accuracy"] == expected["shifts"]["new"]["accuracy"] < found["clean"]["accuracy"]


def test_a_hardening_runs_on_another_device(tmp_path):
    start = make_loop(method="erm", steps=30, lr=0.05).run()
    asked = {"val": pictures(seed=1), "unlabelled": pictures(24, seed=2), "teacher": ToyTeacher(), "steps": 4}
    with other_device():
        result = skindeep.harden(start, pictures(), device="mps", batch_size=8, out=tmp_path, **asked)
        assert result.model.mean.device == DEVICE
    assert json.loads((tmp_path / "run.json").read_text())["device"] == "mps"
