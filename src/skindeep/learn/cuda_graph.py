"""Replaying a training step as a CUDA graph. With a small model, launching the kernels costs more than running them."""

import gc
import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from skindeep.core.errors import blame_input, require, some

_EAGER_STEPS = 3


class Graphed:
    """Runs the first steps as usual, then records one. A step that makes the host wait is never recorded."""

    def __init__(self, step: Callable[..., Tensor], generator: torch.Generator, required: bool = False) -> None:
        self._step, self._generator, self._required = step, generator, required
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
            _register(self.graph, self._generator)
            # A recording fails if an earlier run's graph is freed meanwhile, or by default if another thread allocates.
            gc.collect()
            with (
                blame_input("Cannot record the training step as a CUDA graph. Set cuda_graph = false"),
                torch.cuda.graph(self.graph, stream=self._stream, capture_error_mode="thread_local"),
            ):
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
            waits = [warning for warning in caught if "called a synchronizing" in str(warning.message)]
            self._recordable = not waits
            # The place tells whether the model or the method is the cause.
            places = some(dict.fromkeys(f"{Path(wait.filename).name}, line {wait.lineno}" for wait in waits), 3)
            require(
                self._recordable or not self._required,
                f"cuda_graph = true cannot apply: the step waits for the GPU in {places}. Drop that setting.",
            )
        return output


def _register(graph: torch.cuda.CUDAGraph, generator: torch.Generator) -> None:
    """torch 2.11 must be told of a generator. Later ones find it while recording, and deprecate the call."""
    if register := getattr(graph, "register_generator_state", None):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*register_generator_state")
            register(generator)
