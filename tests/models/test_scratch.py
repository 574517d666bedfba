import copy

import pytest
import torch
import torchvision
from torch import nn

import skindeep
from tests.data.pictures import pictures
from tests.models.hub_folders import timm_folder, transformers_folder
from tests.models.loading import load


def shared(first, second):
    """The tensors that vary, and yet are alike in both."""
    first, second = first.state_dict(), second.state_dict()
    # By more than the tolerance: attention's key bias has no gradient, and leaves zero only by the CPU's rounding.
    varied = (key for key, own in first.items() if own.max() - own.min() > 2e-3 and own.shape == second[key].shape)
    return [key for key in varied if torch.allclose(first[key], second[key], atol=1e-3)]


def test_a_module_is_trained_unless_it_is_drawn_anew():
    norms = nn.BatchNorm2d(4), torchvision.ops.FrozenBatchNorm2d(4)
    model = nn.Sequential(nn.Conv2d(3, 4, 1), *norms, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    model.token, model.scale = nn.Parameter(torch.ones(2, 4)), nn.Parameter(torch.ones(4))
    for value in model.state_dict().values():
        if value.is_floating_point():
            value.uniform_(1, 2)
    before = copy.deepcopy(model)
    kept, fresh = load(model, to_train=True), load(model, to_train=True, from_scratch=True)
    assert (kept.trained, kept.history.complete, fresh.trained, fresh.history.complete) == (True, False, False, True)
    assert shared(before, fresh.network) == []
    assert len(shared(before, model)) == len(shared(before, kept.network)) == 14


@pytest.mark.parametrize(
    ("line", "trained"),
    [("pass", False), ("torch.manual_seed(1)", False), ("net[0].weight.data = LEARNED.clone()", True)],
)
def test_a_factory_that_loads_its_weights_is_trained(tmp_path, line, trained):
    (tmp_path / "net.py").write_text(
        "import torch\nfrom torch import nn\nLEARNED = torch.arange(24.0).view(8, 3, 1, 1)\n"
        "def build():\n"
        f"    {line if 'seed' in line else 'pass'}\n"
        "    net = nn.Sequential(nn.Conv2d(3, 8, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 1))\n"
        f"    {line}\n"
        "    return net\n"
    )
    as_built, fresh = (load(f"{tmp_path}/net.py:build", to_train=True, from_scratch=flag) for flag in (False, True))
    assert (as_built.trained, fresh.trained) == (trained, False)
    assert fresh.network[0].weight.abs().max() < 1
    if line == "pass":  # its own initialization stands
        assert as_built.fingerprint() == fresh.fingerprint()


def test_a_network_built_on_import_is_not_taken_for_trained(tmp_path):
    (tmp_path / "net.py").write_text(
        "from torch import nn\nnet = nn.Sequential(nn.Flatten(), nn.Linear(288, 3))\nbuild = lambda: net"
    )
    assert not load(f"{tmp_path}/net.py:build", to_train=True).trained


@pytest.mark.parametrize("build", [timm_folder, transformers_folder])
def test_a_run_from_scratch_keeps_only_its_architecture(tmp_path, build):
    result = skindeep.train(build(tmp_path / "source"), pictures(), out=tmp_path / "run", steps=1, lr=0.1, method="erm")
    for source in (result.out, result.model):
        fresh = load(source, to_train=True, seed=1, from_scratch=True)
        assert shared(result.model, fresh) == []
        assert (fresh.history.perturbs, fresh.preprocess) == ((), result.model.preprocess)


@pytest.mark.gpu
def test_the_seed_draws_the_same_weights_for_a_module_on_a_gpu():
    model = nn.Sequential(nn.Flatten(), nn.Linear(288, 3))
    on_cpu = load(model, to_train=True, from_scratch=True).fingerprint()
    assert load(model.cuda(), to_train=True, from_scratch=True).fingerprint() == on_cpu
    assert load(model, to_train=True, from_scratch=True, seed=1).fingerprint() != on_cpu
