from contextlib import contextmanager

import pytest
import torch

import skindeep
from skindeep.learn import store
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.methods import METHODS
from tests.learn.tiny import MODEL, UNGROUPED, make_loop, pictures, save_sites, short_spec, weights

pytestmark = pytest.mark.gpu

# Adam would blow rounding errors in near-zero gradients up to whole steps.
SGD = {"optimizer": "sgd", "lr": 0.01, "schedule": "cosine", "steps": 10}
GRAPHED = [name for name in UNGROUPED if METHODS[name].suits_graph]


def recorded(loop):
    return isinstance(loop.trainer.update, Graphed) and loop.trainer.update.graph is not None


def advance(loop, steps):
    for _ in range(steps):
        loop.take_step()
    return loop


def assert_same_course(loop, reference, tolerance=0.02):
    """The weights differ by little beside the way that they have come."""
    start, end = reference
    assert (weights(loop.trainer.objective.classifier) - end).norm() <= tolerance * (end - start).norm()


def course(loop):
    start = weights(loop.trainer.classifier)
    return start, weights(advance(loop, loop.trainer.settings.length).trainer.classifier)


@contextmanager
def host_may_not_wait():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("method", GRAPHED)
def test_a_recorded_graph_trains_as_eager_steps_do(gpu, method):
    eager, graphed = (
        make_loop("digits", device=gpu, method=short_spec(method), cuda_graph=flag, **SGD) for flag in (False, None)
    )
    reference = course(eager)
    advance(graphed, 10)
    assert not recorded(eager) and recorded(graphed)
    torch.testing.assert_close(graphed.trainer.losses, eager.trainer.losses, rtol=2e-3, atol=0)
    assert_same_course(graphed, reference)


def test_a_graph_follows_the_schedule_dropout_crops_filters_and_average(gpu):
    settings = {"lr": 0.01, "steps": 12, "flip": True, "shift": 2, "crop": 0.7, "average": 0.5}
    settings |= {"filters": ["clean", "radial"]}
    eager, graphed = (make_loop(device=gpu, cuda_graph=flag, **settings) for flag in (False, True))
    images = torch.rand(8, 3, 16, 16, device=gpu)
    expected, found = eager.run()(images), graphed.run()(images)
    assert recorded(graphed)
    torch.testing.assert_close(graphed.trainer.losses, eager.trainer.losses, rtol=0.01, atol=0)
    torch.testing.assert_close(found, expected, atol=0.05, rtol=0)


@pytest.mark.parametrize("cuda_graph", [False, True])
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_host_never_waits_within_a_step(gpu, cuda_graph, precision):
    loop = advance(make_loop(device=gpu, steps=100, cuda_graph=cuda_graph, precision=precision), 5)
    with host_may_not_wait():
        for _ in range(70):  # past the next copy of indices to the device
            loop.trainer.advance()
    assert loop.trainer.losses[:75].isfinite().all() and recorded(loop) == cuda_graph


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_resumed_run_goes_on_as_an_unbroken_one(gpu, tmp_path, optimizer):
    settings = SGD | {"optimizer": optimizer, "lr": 1e-3, "steps": 14}
    whole, stopped, resumed = (make_loop("digits", device=gpu, **settings) for _ in range(3))
    reference = course(whole)
    advance(stopped, 6)._save(tmp_path)
    resumed.folder = tmp_path
    resumed._resume()
    assert resumed.trainer.step == 6
    assert recorded(advance(resumed, 8))
    assert_same_course(resumed, reference, 0.05)


def test_a_checkpoint_from_the_gpu_resumes_on_the_cpu(gpu, tmp_path):
    advance(make_loop(device=gpu, cuda_graph=True), 6)._save(tmp_path)
    resumed = make_loop()
    resumed.folder = tmp_path
    resumed._resume()
    assert advance(resumed, 2).trainer.losses.gt(0).all()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_learns(gpu, tmp_path, precision):
    options = {"method": "randconv:sizes=3,weight=1", "steps": 80, "lr": 0.02, "precision": precision, "device": gpu}
    skindeep.train(MODEL, pictures(), out=tmp_path, val=pictures(seed=1), **options)
    result = skindeep.audit(tmp_path, pictures(seed=2), probes=[], device="cpu")
    assert result.to_dict()["clean"]["accuracy"] > 0.9


def test_streamed_data_trains_as_held_data_does(gpu, monkeypatch):
    held = make_loop(device=gpu, **SGD)
    monkeypatch.setattr(store, "room_on", lambda device: 0)
    streamed = make_loop(device=gpu, **SGD)
    assert held.trainer.store.held.is_cuda and streamed.trainer.store.held is None
    reference = course(held)
    advance(streamed, 3)
    with host_may_not_wait():
        advance(streamed, 6)
    advance(streamed, 1)
    torch.testing.assert_close(streamed.trainer.losses, held.trainer.losses, rtol=1e-3, atol=0)
    assert_same_course(streamed, reference)


def test_group_dro_is_recorded_and_trains_as_eager_steps_do(gpu, tmp_path):
    options = {"data": save_sites(tmp_path / "a.parquet"), "groups": ["site"], "method": "group-dro:eta=1", **SGD}
    eager, graphed = (make_loop(device=gpu, cuda_graph=flag, **options) for flag in (False, True))
    assert_same_course(advance(graphed, 10), course(eager))
    assert recorded(graphed)
