import sys
from types import SimpleNamespace

import pytest

from skindeep import InputError
from skindeep.studies.cluster import _spread
from skindeep.studies.run import study
from tests.studies.tiny import STEPS, write_study


def test_ray_gives_the_local_table_although_a_worker_is_killed(tmp_path, monkeypatch, steps_taken):
    ray = pytest.importorskip("ray")
    grid = write_study(tmp_path)
    local = study(grid, tmp_path / "local", device="cpu").to_dict()

    seen, nodes = [], ray.nodes

    def spy():
        seen.append((nodes(), set(ray._private.worker._global_node.all_processes)))
        return seen[-1][0]

    monkeypatch.setattr(ray, "nodes", spy)
    monkeypatch.setenv("DIE_AT_STEP", str(STEPS + 15))
    spread = study(grid, tmp_path / "ray", ray="local", device="cpu").to_dict()

    assert spread == local and not local["failures"]
    assert steps_taken() > 2 * STEPS  # the killed run's steps were taken again
    (node,), processes = seen[0]
    assert node["NodeManagerAddress"] == "127.0.0.1"
    assert "raylet" in processes and "dashboard" not in processes
    assert not ray.is_initialized()


@pytest.mark.parametrize(("device", "runs_per_worker"), [(None, 1), ("cpu", 0)])  # 0 stands for any number
def test_a_worker_with_a_gpu_ends_after_its_run(device, runs_per_worker):
    ray, tasks = pytest.importorskip("ray"), []
    cluster = SimpleNamespace(
        nodes=lambda: [{"Alive": True, "Resources": {"CPU": 16, "GPU": 2}}],
        remote=lambda **options: lambda function: tasks.append(ray.remote(**options)(function)),
    )
    assert not list(_spread(cluster, device, []))
    assert [task._max_calls for task in tasks] == [runs_per_worker]


def test_without_ray_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"\[ray\]"):
        study(write_study(tmp_path), tmp_path / "out", ray="local")
