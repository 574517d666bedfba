import errno
import json
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch

import skindeep
from skindeep.copies import match_hashes, read_signatures
from skindeep.core.hardware import true_float32
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn import loop
from skindeep.learn.trainer import Trainer
from skindeep.models.load import load_model
from tests.learn.tiny import CPU, MODEL, network, pictures, save_pictures, weights

FILES = {"model.safetensors", "run.json", "metrics.jsonl", "tiny.py", "training-hashes.npy"}


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*")}


@pytest.fixture
def train(tmp_path, cli):
    data = save_pictures(tmp_path / "a.npz")
    return lambda out, *flags: cli(
        "train", MODEL, data, "--out", tmp_path / out, "--steps", 6, "--device", "cpu", *flags
    )


@pytest.fixture
def saving_always(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_TRAINING_PER_SAVING", 0)


def on_each_step(patch, event):
    advance = Trainer.advance
    patch.setattr(Trainer, "advance", lambda trainer: (event(trainer), advance(trainer)))


def test_a_run_learns_and_its_folder_gives_the_same_model(tmp_path):
    options = {"method": "randconv:sizes=3,weight=1", "steps": 80, "lr": np.float64(0.02), "batch_size": 16}
    result = skindeep.train(MODEL, pictures(), out=tmp_path, val=pictures(seed=1), **options)
    run = result.to_dict()
    assert set(files(tmp_path)) == FILES and run == json.loads((tmp_path / "run.json").read_text())
    assert (run["format"], run["classes"], run["data"]["images"], run["settings"]["lr"]) == (
        2,
        ["0", "1", "2"],
        48,
        0.02,
    )
    metrics = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert metrics[-1]["step"] == 80 and metrics[-1]["loss"] < metrics[0]["loss"]
    stored, returned = (
        skindeep.audit(model, pictures(seed=2), probes=["radial:r=0"]) for model in (tmp_path, result.model)
    )
    assert stored.to_dict()["clean"] == returned.to_dict()["clean"] and stored.to_dict()["clean"]["accuracy"] > 0.9


def test_the_seed_alone_decides_and_the_callers_module_and_generator_are_left_alone():
    model = network()
    before, state = weights(model), torch.get_rng_state()
    first = weights(skindeep.train(model, pictures(), steps=2, device="cpu").model)
    assert torch.equal(weights(model), before) and torch.equal(torch.get_rng_state(), state)
    torch.manual_seed(99)
    with torch.no_grad():
        same, other = (weights(skindeep.train(model, pictures(), steps=2, seed=s, device="cpu").model) for s in (0, 1))
    assert torch.equal(first, same) and not torch.equal(first, other)


def test_a_run_killed_with_sigkill_ends_with_the_weights_of_an_unbroken_one(tmp_path, cli, monkeypatch):
    data, val = save_pictures(tmp_path / "a.npz"), save_pictures(tmp_path / "b.npz", seed=1)
    command = ["train", MODEL, data, "--val", val, "--steps", 150, "--batch-size", 4, "--device", "cpu", "--out"]
    # Saving at every step makes it likely that the kill lands in the middle of a write.
    script = (
        f"import torch; torch.set_num_threads({torch.get_num_threads()}); from skindeep import cli; "
        "from skindeep.learn import loop; loop.CHECKPOINT_SECONDS = loop._TRAINING_PER_SAVING = 0; cli.main()"
    )
    metrics = tmp_path / "killed/metrics.jsonl"
    with subprocess.Popen([sys.executable, "-c", script, *map(str, command), metrics.parent]) as process:
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "unfinished" in cli("audit", metrics.parent, val, "--out", tmp_path / "audit").stderr

    assert cli(*command, tmp_path / "whole").returncode == 0
    steps = []
    on_each_step(monkeypatch, lambda trainer: steps.append(trainer.step))
    assert cli(*command, metrics.parent).returncode == 0
    assert steps[0] >= 15 and files(metrics.parent) == files(tmp_path / "whole")


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space left"),
        (torch.OutOfMemoryError("CUDA out of memory"), 1, "at step 4. Lower --batch-size"),
    ],
)
@pytest.mark.usefixtures("saving_always")
def test_a_stop_keeps_the_checkpoint_and_the_same_command_goes_on(tmp_path, train, error, status, message):
    def fail(trainer):
        if trainer.step == 3:
            raise error

    with pytest.MonkeyPatch.context() as patch:
        on_each_step(patch, fail)
        done = train("stopped")
    assert (done.returncode, done.stdout) == (status, "") and message in done.stderr
    assert "checkpoint.pt" in files(tmp_path / "stopped")
    assert train("stopped", "--lr", 0.1).returncode == 2
    assert (train("stopped").returncode, train("whole").returncode) == (0, 0)
    assert files(tmp_path / "stopped") == files(tmp_path / "whole")


def test_a_finished_run_is_not_repeated_and_other_settings_are_refused(tmp_path, train, cli, monkeypatch):
    first, before = train("run"), files(tmp_path / "run")
    monkeypatch.setattr(Trainer, "advance", None)
    assert train("run").stdout == first.stdout != ""
    val = save_pictures(tmp_path / "b.npz", seed=1)
    for key, value in {"lr": 0.1, "method": "erm", "seed": 1, "steps": 7, "val": val}.items():
        done = train("run", f"--{key}", value)
        assert done.returncode == 2 and f" {key}" in done.stderr.split("results made with another")[1]
    save_pictures(tmp_path / "a.npz", seed=2)
    assert "another data" in train("run").stderr
    assert files(tmp_path / "run") == before


def test_divergence_gives_status_1_and_no_model(tmp_path, train):
    done = train("run", "--lr", "1e30")
    assert done.returncode == 1 and "non-finite at step" in done.stderr and "Lower --lr" in done.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("saving_always")
def test_divergence_names_its_step_and_keeps_the_last_good_checkpoint(tmp_path, train, monkeypatch):
    on_each_step(monkeypatch, lambda t: t.step == 3 and t.classifier.network[0].weight.data.fill_(float("inf")))
    done = train("run")
    assert done.returncode == 1 and "at step 4" in done.stderr and "last good checkpoint" in done.stderr
    state = torch.load(tmp_path / "run/checkpoint.pt")["trainer"]
    assert len(state["losses"]) == 3 and all(value.isfinite().all() for value in state["objective"].values())


def test_flags_win_over_the_config_whose_paths_count_from_its_folder(tmp_path, train):
    (tmp_path / "names.txt").write_text("red\ngreen\nblue\n")
    (config := tmp_path / "a.toml").write_text('epochs = 9\nlr = 0.5\nbatch-size = 4\nclasses = "names.txt"\n')
    assert train("run", "--config", config, "--lr", 0.01).returncode == 0
    run = json.loads((tmp_path / "run/run.json").read_text())
    assert [run["settings"][key] for key in ("steps", "lr", "batch_size")] == [6, 0.01, 4]
    assert run["classes"] == ["red", "green", "blue"]


def test_validation_leaves_out_copies_of_training_images():
    fresh, copies = pictures(4, seed=1), pictures()[:5]
    result = skindeep.train(MODEL, pictures(), val=copies + fresh, steps=1)
    run, right = result.to_dict(), [result.model(image[None] / 255).argmax().item() == label for image, label in fresh]
    assert run["warnings"][0].startswith("5 of the 9 images") and run["result"]["val_accuracy"] == np.mean(right)
    result = skindeep.train(MODEL, pictures(), val=copies, steps=1)
    assert result.to_dict()["result"]["val_seen_in_training"] and "seen in training" in str(result)


@pytest.mark.parametrize("are_right", [True, False])
def test_look_alikes_of_training_images_can_only_lower_the_validation_score(are_right):
    start, asked = skindeep.train(MODEL, pictures(), steps=1).model, {"steps": 1, "lr": 1e-12, "method": "erm"}

    def answered(images, offsets):
        answers = start(torch.stack(images) / 255).argmax(1).tolist()
        return [
            (image, (answer + offset) % start.outputs)
            for image, answer, offset in zip(images, answers, offsets, strict=True)
        ]

    fresh = answered([image for image, _ in pictures(4, seed=1)], [0, 0, 1, 1])
    mirrored = answered([image.flip(-1) for image, _ in pictures()[:4]], [not are_right] * 4)
    run = skindeep.train(start, pictures(), val=mirrored + fresh, **asked).to_dict()
    assert run["result"]["val_accuracy"] == (0.5 if are_right else 0.25) and "look like" in run["warnings"][0]


def test_training_sees_the_whole_image_unless_a_crop_is_asked_for():
    loaded = load_model(MODEL, ModelOptions(size=8, resize=16), CPU, None)
    assert skindeep.train(loaded, pictures(), steps=1).model.preprocess.resize == ()
    cropped = skindeep.train(loaded, pictures(), steps=1, resize=16).model
    assert cropped.preprocess.resize == skindeep.train(cropped, pictures(), steps=1).model.preprocess.resize == (16,)


def test_a_run_remembers_its_images_and_those_of_the_run_that_it_continues(tmp_path):
    sets = [pictures(6, seed=seed) for seed in range(3)]
    skindeep.train(MODEL, sets[0], steps=1, out=tmp_path / "first")
    for name, expected in (("second", [True, True, False]), ("anew", [False, True, False])):
        skindeep.train(tmp_path / "first", sets[1], steps=1, out=tmp_path / name, from_scratch=name == "anew")
        hashes = load_model(tmp_path / name, ModelOptions(), CPU, None).training_hashes
        seen = [match_hashes(read_signatures(open_data(images)).signatures, hashes).equal.mean() for images in sets]
        assert seen == expected


def test_the_result_gives_the_log_as_a_table_even_when_the_run_was_done_before(tmp_path):
    first, again = (skindeep.train(MODEL, pictures(), val=pictures(3, seed=1), steps=2, out=tmp_path) for _ in range(2))
    logged = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert first.to_arrow().to_pylist() == again.to_arrow().to_pylist() == logged and len(logged) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"wieght_decay": 0}}, "Did you mean 'weight_decay'"),
        ({"config": {"optimizer": "lion"}}, "adam, adamw, sgd"),
        ({"config": {"schedule": "step"}}, "milestones"),
        ({"config": {"filters": ["sweep"]}}, "filters takes"),
        ({"config": Path("absent.toml")}, "No such file"),
        ({"steps": 1, "epochs": 1}, "not both"),
        ({"steps": 0}, "above zero"),
        ({"epochs": 1e308}, "at most"),
        ({"epochs": 1e8}, "these epochs make"),
        ({"batch_size": 10**12}, "batch_size may be at most"),
        ({"batch_size": 10**6}, "this method and size of image"),
        ({"lr": 1e308}, "lr may be at most"),
        ({"lr": 1e-320}, "lr must be at least"),
        ({"config": {"warmup": 10**400}}, "warmup may be at most"),
        ({"config": {"shift": 4000}}, "side of 16 pixels"),
        ({"config": {"schedule": "step", "milestones": [0.5] * 400}}, "at most 30 milestones"),
        ({"config": {"schedule": "step", "milestones": "0.5-0.8"}}, "List each number"),
        ({"config": {"mean": True}}, "a number for mean"),
        ({"std": [0.5, True, 0.5]}, "a number for std"),
        ({"config": {"size": True}}, "whole number"),
        ({"config": {"bgr": 1}}, "true or false"),
        ({"config": {"weights": True}}, "a path"),
        ({"config": {"classes": 3}}, "list of names"),
        ({"config": {"batch-size": 4, "batch_size": 8}}, "twice"),
        ({"config": {"cuda_graph": True}, "device": "cpu"}, "cannot apply: the device is cpu"),
        ({"lr": float("nan")}, "a number"),
        ({"seed": -1}, "at least 0"),
        ({"model": "preact-resnet11", "size": 4, "batch_size": 1, "method": "erm"}, "larger --batch-size"),
        ({"data": pictures()[::3]}, "two classes"),
    ],
)
def test_bad_settings_name_their_fault(tmp_path, options, message):
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.train(**{"model": MODEL, "data": pictures(), "out": tmp_path / "out"} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "0.0001, the default for trained weights"),
        ({"from_scratch": True}, "0.001, the default for untrained weights"),
        ({"lr": 0.02}, "0.02, as given"),
    ],
)
def test_the_rate_is_printed_with_its_reason(capsys, options, said):
    assert f"Learning rate {said}." in str(skindeep.train(network(), pictures(), steps=1, **options))
    assert (said in capsys.readouterr().err) == ("lr" not in options)


def test_a_model_whose_history_is_known_gets_no_hint_on_the_rate(capsys):
    model = skindeep.train(network(), pictures(), steps=1).model
    assert "from_scratch" in capsys.readouterr().err
    skindeep.train(model, pictures(), steps=1)
    assert "from_scratch" not in capsys.readouterr().err


@pytest.mark.parametrize(("config", "average"), [({}, 0.05), ({"average": 0}, 0), ({"schedule": "cosine"}, 0)])
def test_the_digits_network_delivers_an_average_where_its_rate_is_constant(config, average):
    assert skindeep.train("digits", pictures(), steps=1, config=config).to_dict()["settings"]["average"] == average


def test_float32_is_true_in_training_and_validation_and_the_process_is_left_alone(monkeypatch):
    def note(module, _):
        with torch.backends.cudnn.flags(enabled=False):
            pass
        seen.add((module.training, torch.backends.cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))

    model, seen = network(), set()
    model.register_forward_pre_hook(note)
    skindeep.train(model, pictures(), steps=1)  # torch's lazy imports add filters of their own
    filters = list(warnings.filters)
    monkeypatch.setattr("skindeep.core.hardware.ctypes", None)  # so that tuning the allocator would fail
    with true_float32():  # cleans up after the caller's choice
        torch.set_float32_matmul_precision("high")
        skindeep.train(model, pictures(), val=pictures(seed=1), steps=1, precision="fp32", device="cpu")
        assert torch.backends.cuda.matmul.allow_tf32 and warnings.filters == filters
    assert seen == {(True, False, False), (False, False, False)}
