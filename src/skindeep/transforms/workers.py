"""A transform's own generator, on its way into a DataLoader's workers."""

import hashlib
from weakref import WeakValueDictionary

import torch


def reseed(generator: torch.Generator, worker_seed: int) -> None:
    """Every worker of every epoch starts from a copy of the same generator, but has a seed of its own."""
    mixed = hashlib.blake2b(_state(generator) + b"%d" % worker_seed, digest_size=7)
    generator.manual_seed(int.from_bytes(mixed.digest()))


class _PickledAsBytes:
    """torch sends a generator's state through shared memory, and frees that before a spawned process can read it."""

    def __init__(self, generator: torch.Generator) -> None:
        self.generator = generator

    def __reduce__(self) -> tuple[object, tuple[torch.device, bytes]]:
        return _restored, (self.generator.device, _state(self.generator))


_stand_ins = WeakValueDictionary[int, _PickledAsBytes]()


def for_spawning(generator: torch.Generator) -> object:
    """Unpickles as a copy of `generator`. Transforms that share one still do."""
    return _stand_ins.setdefault(id(generator), _PickledAsBytes(generator))


def _state(generator: torch.Generator) -> bytes:
    return generator.get_state().numpy().tobytes()


def _restored(device: torch.device, state: bytes) -> torch.Generator:
    return torch.Generator(device).set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
