import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from skindeep import InputError
from skindeep.learn.ranks import Ranks
from tests.learn.in_processes import METHODS, VAL, gradients, grouped, guided
from tests.learn.tiny import MODEL, make_loop, save_pictures


def torchrun(module, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--local-addr", "127.0.0.1"]
    command += ["--master-addr", "127.0.0.1", "--master-port", port, "-m", module, *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    options = {"env": os.environ | loopback, "cwd": Path(__file__).parents[2], "capture_output": True, "text": True}
    done = subprocess.run(list(map(str, command)), timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def processes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun("tests.learn.in_processes", folder)
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("method", METHODS)
def test_two_processes_give_the_gradients_of_one(processes, method):
    for layer, expected in enumerate(gradients(method)):
        for process in processes:
            # M-ADA takes its trial step on each process's own images.
            tolerance = 0.02 if method == "m-ada" else 1e-4
            assert (process[method][layer] - expected).norm() < tolerance * expected.norm()


def test_evaluation_counts_each_image_once_and_on_the_leaders_model(processes):
    first, second = (process["evaluation"] for process in processes)
    images, labels = torch.stack([image for image, _ in VAL]) / 255, torch.tensor([label for _, label in VAL])
    assert (len(first["seen"]), len(second["seen"])) == (13, 12)
    assert torch.equal(torch.stack(first["seen"] + second["seen"]).unique(dim=0), images.unique(dim=0))
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    model = make_loop().trainer.classifier.eval()
    model.load_state_dict(first["weights"])
    assert first["accuracy"] == second["accuracy"] == (model(images).argmax(1) == labels).sum().item() / 25


@pytest.mark.parametrize("event", ["resuming", "reopening"])
def test_all_processes_end_with_the_weights_of_an_unbroken_run(processes, event):
    first, *others = (weights for process in processes for weights in process[event])
    assert [torch.equal(first, other) for other in others] == [True] * 3


def test_group_dro_and_the_worst_group_are_those_of_one_process(processes, tmp_path):
    expected, entry = grouped(tmp_path)
    for found, own in (process["grouped"] for process in processes):
        torch.testing.assert_close(found, expected)
        assert own["val_worst_group"] == entry["val_worst_group"] and own["loss"] == pytest.approx(entry["loss"], 1e-4)


def test_a_careful_run_with_unlabelled_images_is_that_of_one_process(processes):
    expected = guided()
    for process in processes:
        torch.testing.assert_close(process["guided"], expected, atol=1e-4, rtol=0)


def test_torchrun_writes_one_run(tmp_path):
    data, out = save_pictures(tmp_path / "a.npz"), tmp_path / "run"
    done = torchrun("skindeep", "train", MODEL, data, "--steps", 4, "--device", "cpu", "--out", out)
    run = json.loads((out / "run.json").read_text())
    assert (run["finished"], run["processes"], done.stdout.count("Run: ")) == (True, 2, 1)
    # torch's own note on find_unused_parameters cannot be filtered from Python.
    assert [line for line in done.stderr.splitlines() if "Warning" in line and "find_unused" not in line] == []


def test_a_batch_that_does_not_divide_is_refused():
    with pytest.raises(InputError, match="multiple of 3"):
        make_loop(ranks=Ranks(0, 3))
