"""Spreading a study's jobs over Ray."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch

from skindeep.core.errors import blame_input, brief, import_extra, require
from skindeep.studies.jobs import Job, Runner, execute

_RETRIES = 3  # after a worker dies; each resumes from the last checkpoint
_KEEP_TO_THIS_MACHINE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this makes Ray use loopback, and not find its address by a route to a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def on_ray(address: str, device: str | None) -> AbstractContextManager[Runner]:
    """Connects only when entered."""
    require(":" not in (device or ""), "Ray chooses each run's GPU. Give --device cuda, without a number.")
    return _connected(import_extra("ray", "ray"), address, device)


@contextmanager
def _connected(ray: ModuleType, address: str, device: str | None) -> Iterator[Runner]:
    require(not ray.is_initialized(), "This process is already connected to Ray. Call ray.shutdown() first.")
    try:
        if address == "local":
            _start_here(ray)
        else:
            with blame_input(f"Cannot connect to Ray at {address}. Give the address that `ray start` printed"):
                ray.init(address, log_to_driver=False)
        yield partial(_spread, ray, device)
    finally:
        ray.shutdown()


def _start_here(ray: ModuleType) -> None:
    # Even with the dashboard and usage statistics off, Ray starts an API server that asks the metadata addresses
    # of three clouds which one it is on. No option stops that, and plain tasks do not need the server.
    with (
        patch.dict(os.environ, _KEEP_TO_THIS_MACHINE),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.services.start_api_server", return_value=("", None)),
    ):
        # Were Ray to find a TPU, it would ask Google's metadata server about it.
        ray.init("local", include_dashboard=False, resources={"TPU": 0}, log_to_driver=False)


def _execute(job: Job, device: str | None, threads: int) -> str | None:
    torch.set_num_threads(threads)
    return execute(job, device)


def _spread(ray: ModuleType, device: str | None, jobs: list[Job]) -> Iterator[tuple[Job, str | None]]:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    with_gpus = [] if device == "cpu" else [node for node in nodes if node.get("GPU")]
    require(with_gpus or device != "cuda", "This Ray cluster has no GPU. Add one, or give --device cpu.")
    if with_gpus:
        threads = min(node.get("CPU", 0) // node["GPU"] for node in with_gpus)
    else:
        # As many as a run would have here, since the number of threads changes how sums are rounded.
        threads = min(torch.get_num_threads(), max(node.get("CPU", 0) for node in nodes))
    threads = max(1, int(threads))
    # Given here, and not to `.options()`, a GPU makes Ray end the worker after each run, which frees its memory.
    task = ray.remote(num_cpus=threads, num_gpus=int(bool(with_gpus)), max_retries=_RETRIES)(_execute)
    pending: dict[Any, Job] = {task.remote(job, device, threads): job for job in jobs}
    while pending:
        (done,), _ = ray.wait(list(pending))
        job = pending.pop(done)
        try:
            fault = ray.get(done)
        except ray.exceptions.RayError as error:
            fault = brief(error)
        if not fault and not job.is_done:
            fault = f"Its results are not visible here. Every node must share {job.out}."
        yield job, fault
