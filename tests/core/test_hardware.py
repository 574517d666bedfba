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


def float32_switches():
    """What a caller can read, through either interface."""
    found = [torch._C._get_fp32_precision_getter(*switch) for switch in hardware._FLOAT32_SWITCHES]
    for read in (torch._C._get_cudnn_allow_tf32, torch._C._get_cublas_allow_tf32, torch.get_float32_matmul_precision):
        try:
            found.append(read())
        except RuntimeError:
            found.append("mixed")
    return found


@pytest.mark.parametrize(
    "choice",
    [
        "pass",
        "torch.backends.cudnn.allow_tf32 = True",
        "torch.backends.cuda.matmul.allow_tf32 = True",
        "torch.set_float32_matmul_precision('medium')",
        "torch.backends.fp32_precision = 'tf32'",
        "torch.backends.cudnn.fp32_precision = 'tf32'",
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.mkldnn.conv.fp32_precision = 'bf16'",
        "torch.backends.cudnn.allow_tf32 = True; torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_float32_is_true_whatever_the_caller_chose_and_the_choice_comes_back(choice):
    start = float32_switches()
    with hardware.true_float32():  # cleans up after the choice
        exec(choice)
        before = float32_switches()
        with hardware.true_float32():
            with torch.backends.cudnn.flags(enabled=False):
                pass
            *new, cudnn, cublas, matmul = float32_switches()
            assert set(new) <= {"none", "ieee"} and (cudnn, cublas, matmul) == (False, False, "highest")
        assert float32_switches() == before
    assert float32_switches() == start


def test_only_mps_goes_without_channels_last():
    assert [hardware.suits_channels_last(torch.device(name)) for name in ("cpu", "cuda", "mps")] == [True, True, False]
