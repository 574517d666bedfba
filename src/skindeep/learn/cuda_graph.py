"""Replaying a training step as a CUDA graph. With a small model, launching the kernels costs more than running them."""

import gc
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

_EAGER_STEPS = 3


class Graphed:
    """Runs the first steps as usual, then records one. A step that makes the host wait is never recorded."""

    def __init__(self, step: Callable[..., Tensor], generator: torch.Generator) -> None:
        self._step, self._generator = step, generator
        self._stream = torch.cuda.Stream(generator.device)
        self._calls, self._recordable = 0, True
        self._inputs: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._calls += 1
        if not self._recordable:
            return self._step(*inputs)
        if self._calls <= _EAGER_STEPS:
            return self._warm_up(inputs)
        if self.graph is None:
            self.graph, self._inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            self.graph.register_generator_state(self._generator)
            # A recording fails if an earlier run's graph is freed meanwhile, or by default if another thread allocates.
            gc.collect()
            with torch.cuda.graph(self.graph, stream=self._stream, capture_error_mode="thread_local"):
                self._output = self._step(*self._inputs)
        for fixed, given in zip(self._inputs, inputs, strict=True):
            fixed.copy_(given)
        self.graph.replay()
        return self._output

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Tensor:
        mode, main = torch.cuda.get_sync_debug_mode(), torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(main)
        with warnings.catch_warnings(record=True) as caught, torch.cuda.stream(self._stream):
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                output = self._step(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        main.wait_stream(self._stream)
        # The first steps may wait once, to build the optimizer's state and the libraries' plans.
        if self._calls == _EAGER_STEPS:
            self._recordable = not any("called a synchronizing" in str(warning.message) for warning in caught)
        return output
