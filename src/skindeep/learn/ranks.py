"""The processes that `torchrun` started, or just this one."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import Tensor, distributed

from skindeep.core.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    world: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, values: Tensor) -> Tensor:
        if self.world > 1:
            values = values.clone()
            distributed.all_reduce(values)
        return values

    def from_leader(self, value: T) -> T:
        box = [value]
        if self.world > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.world > 1 else ():
            flat = tensor.contiguous()
            distributed.broadcast(flat, 0)
            tensor.copy_(flat)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all at the end of the block, and raise the leader's refusal in every process."""
        refusal = None
        try:
            yield
        except InputError as error:
            if self.world == 1 or not self.leads:
                raise
            refusal = str(error)
        if (refusal := self.from_leader(refusal)) is not None:
            raise InputError(refusal)


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    with ExitStack() as stack:
        if not distributed.is_available() or (
            int(os.environ.get("WORLD_SIZE", 1)) == 1 and not distributed.is_initialized()
        ):
            yield Ranks()
            return
        if is_ours := not distributed.is_initialized():
            if device.type == "cuda":
                torch.cuda.set_device(device)
            # Ranks finish their first reading of a large data set far apart.
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=timedelta(hours=2))
            stack.callback(distributed.destroy_process_group)
        yield Ranks(distributed.get_rank(), distributed.get_world_size())
        if is_ours:
            # Gloo's threads can abort a process that exits while they still hold the last exchange's tensors.
            distributed.barrier()
