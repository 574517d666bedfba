import pytest
import torch

from skindeep import InputError
from skindeep.core import hardware

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    ("native", "training", "expected"), [(True, True, "bf16"), (True, False, "fp32"), (False, True, "fp32")]
)
def test_auto_is_bf16_only_for_training_on_hardware_that_has_it(monkeypatch, native, training, expected):
    monkeypatch.setattr(hardware, "has_native_bf16", lambda _: native)
    assert hardware.pick_precision("auto", CPU, training) == expected


def test_emulated_bf16_is_allowed_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(hardware, "has_native_bf16", lambda _: False)
    assert hardware.pick_precision("bf16", CPU, True) == "bf16" and "emulates" in caplog.text


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_an_absent_device_is_bad_input(name):
    with pytest.raises(InputError, match="Try --device cpu"):
        hardware.pick_device(name)


def test_seeding_gives_the_callers_state_back():
    state = torch.get_rng_state()
    with hardware.seeded(3):
        drawn = torch.rand(4)
    assert torch.equal(drawn, torch.rand(4, generator=torch.Generator().manual_seed(3)))
    assert torch.equal(torch.get_rng_state(), state)
