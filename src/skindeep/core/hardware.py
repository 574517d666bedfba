"""Which device and precision to use, and randomness that derives from a seed."""

import ctypes
import hashlib
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from skindeep.core.errors import blame_input, require, unknown
from skindeep.core.messages import warn

PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
# Not all of these have a public name of their own.
_FLOAT32_SWITCHES = [("generic", "all")] + [
    (backend, operation) for backend in ("cuda", "mkldnn") for operation in ("all", "matmul", "conv", "rnn")
]


def pick_device(name: str | torch.device | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    with blame_input(f"Cannot use the device {str(name)!r}. Try --device cpu"):
        device = torch.device(str(name))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        torch.zeros(1, device=device).cpu()
    return device


def has_native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # oneDNN's own check also passes where it only emulates bf16, many times slower than float32.
    cap = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "").upper()
    is_capped = cap.startswith(("SSE", "AVX2")) or cap in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI")
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() and not is_capped


def pick_precision(name: str, device: torch.device, training: bool) -> str:
    if name == "auto":
        return "bf16" if training and has_native_bf16(device) else "fp32"
    if name not in PRECISIONS:
        raise unknown("precision", name, ["auto", *PRECISIONS])
    require(name != "fp16" or device.type != "cpu", "fp16 needs a GPU. Use --precision auto, fp32 or bf16.")
    if name == "bf16" and not has_native_bf16(device):
        warn("This hardware only emulates bf16, which is many times slower than --precision fp32.")
    return name


def autocast(device: torch.device, precision: str) -> torch.autocast:
    # The cache of cast weights must be off for CUDA graphs.
    dtype = torch.bfloat16 if precision == "fp32" else PRECISIONS[precision]
    return torch.autocast(device.type, dtype, enabled=precision != "fp32", cache_enabled=False)


def suits_channels_last(device: torch.device) -> bool:
    # On MPS, BatchNorm's backward pass is wrong in that layout (pytorch issues 175189 and 181411).
    return device.type != "mps"


@contextmanager
def true_float32() -> Iterator[None]:
    """Keep torch from rounding float32 to TF32 or bf16, as cuDNN does by default. That flips a few predictions.

    torch has an old and a new set of switches, and reading an old one, as `cudnn.flags` does, fails while the two
    disagree. So both are set, and both are put back.
    """
    before = {}
    for switch in _FLOAT32_SWITCHES:
        # One that is unset reads as its parent, so parents are cleared first.
        before[switch] = torch._C._get_fp32_precision_getter(*switch)
        torch._C._set_fp32_precision_setter(*switch, "none")
    matmul = torch.get_float32_matmul_precision()
    try:
        cudnn = torch._C._get_cudnn_allow_tf32()
    except RuntimeError:  # it disagrees with the cleared switches
        cudnn = True
    torch.set_float32_matmul_precision("highest")
    torch._C._set_cudnn_allow_tf32(False)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(matmul)
        torch._C._set_cudnn_allow_tf32(cudnn)
        for switch, precision in before.items():
            torch._C._set_fp32_precision_setter(*switch, precision)


def keep_freed_memory() -> None:
    """By default glibc returns a step's tensors to the system, and fetching them again can take half of the step.

    This lasts as long as the process, so it is for the command line and never for the library.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy without making the host wait for the GPU."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def check_seed(seed: int) -> int:
    require(0 <= seed < 1 << 63, f"seed must be at least 0 and below 2^63, found {seed}.")
    return seed


def derive_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def seed_globally(device: torch.device, seed: int) -> None:
    # Narrower than torch.manual_seed, which is too slow to call at every step.
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, and give the caller's state back afterwards."""
    device = device or torch.device("cpu")
    with torch.random.fork_rng([device] if device.type in ("cuda", "mps") else [], device_type=device.type):
        seed_globally(device, seed)
        yield
