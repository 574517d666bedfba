import json

import numpy as np
import pytest
import torch
from torch import nn

import skindeep
from skindeep.learn import loop
from skindeep.learn.prescription import Prescription
from skindeep.learn.trainer import Trainer
from skindeep.workflows import harden_plans
from tests.learn.tiny import weights

MODEL = f"{__file__}:colorist"
OLD_CURE = "cure:color=true,texture=true,gentle=false"


def colorist():
    """Tells the classes apart by red against blue alone."""
    layer = nn.Linear(3 * 8 * 8, 2, bias=False)
    tint = torch.tensor([1.0, 0, -1]).repeat_interleave(64) / 64
    layer.weight.data = torch.stack([tint, -tint])
    return nn.Sequential(nn.Flatten(), layer)


def save(path, seed, tint=40):
    """Class 0 is brighter on top and class 1 below. A positive tint makes the first red and the second blue."""
    labels = np.arange(80) % 2
    signs = (1 - 2 * labels)[:, None, None, None]
    cues = np.repeat([6, -6], 4)[:, None, None] + tint * np.array([1, 0, -1])
    images = 128 + signs * cues + np.random.default_rng(seed).normal(0, 4, (80, 8, 8, 3))
    np.savez(path, images=images.astype(np.uint8), labels=labels)
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return [save(folder / f"{seed}.npz", seed, tint) for seed, tint in enumerate((40, 40, -40))]


def harden(files, **options):
    options = {"val": files[1], "shifts": {"reversed": files[2]}, "steps": 60, "mean": 0.5, "std": 0.5} | options
    return skindeep.harden(MODEL, files[0], **options)


@pytest.fixture(scope="module")
def hardened(files, tmp_path_factory):
    return harden(files, out=tmp_path_factory.mktemp("hardened"))


def test_a_color_shortcut_is_named_and_cured_where_the_control_keeps_it(hardened):
    content = hardened.to_dict()
    before, control, after = (content[name] for name in ("before", "control", "after"))
    assert before["reliance"]["color"]["flagged"] and not after["reliance"]["color"]["flagged"]
    assert content["cure"]["method"] == "cure:color=true,texture=false,gentle=false"
    assert [audit["shifts"]["reversed"]["accuracy"] for audit in (before, control)] == [0, 0]
    assert after["shifts"]["reversed"]["accuracy"] > 0.9 and content["beat_control"]
    assert content["clean_cost"]["value"] == before["clean"]["accuracy"] - after["clean"]["accuracy"]
    assert after["reliance"]["color"]["trained_on"] and content["recommended"] == "after"


def test_the_folder_is_a_run_of_the_hardened_model(hardened, files):
    assert json.loads((hardened.out / "harden.json").read_text()) == hardened.to_dict()
    again = skindeep.audit(hardened.out, files[2], probes=[]).to_dict()
    assert again["clean"]["accuracy"] == hardened.to_dict()["after"]["shifts"]["reversed"]["accuracy"]


def test_a_kept_cue_stays_and_the_failure_is_plain_and_the_control_gets_as_many_views(files, tmp_path, cli):
    flags = ["--val", files[1], "--shift", f"reversed={files[2]}", "--steps", 5, "--keep", "color"]
    flags += ["--require", "beat_control>=1", "--require", "after.per_class.1.recall>=0.5"]
    done = cli("harden", MODEL, files[0], "--out", tmp_path, *flags)
    assert done.returncode == 3 and done.stdout.startswith("The cure did not beat the control.")
    assert "FAILED: beat_control>=1" in done.stdout and "Passed: after" in done.stdout
    assert "Recommended: the model that you started with" in done.stdout
    cure, control = (json.loads((folder / "run.json").read_text()) for folder in (tmp_path, tmp_path / "control"))
    assert cure["views"] == 2 and "color=false" in cure["settings"]["method"]
    assert control["settings"] == cure["settings"] | {
        "method": "trivialaugment",
        "batch_size": 2 * cure["settings"]["batch_size"],
    }


def test_without_shifts_only_untrained_probes_are_evidence_and_a_tenth_is_held_out(files):
    content = harden(files, val=None, shifts=None, keep=["color"], steps=2).to_dict()
    assert content["evidence"]["names"] == ["noise", "jpeg"]
    assert content["before"]["data"]["images"] == 8 and any("Without --val" in text for text in content["warnings"])


@pytest.mark.parametrize("stop_at", [30, 90])  # in the cure, and in the control
def test_a_stopped_run_resumes_to_the_same_result(hardened, files, tmp_path, monkeypatch, stop_at):
    advance, taken = Trainer.advance, []

    def stopping(trainer):
        taken.append(trainer.step)
        if len(taken) == stop_at:
            raise KeyboardInterrupt
        advance(trainer)

    monkeypatch.setattr(Trainer, "advance", stopping)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "_TRAINING_PER_SAVING", 0)
    with pytest.raises(KeyboardInterrupt):
        harden(files, out=tmp_path)
    resumed = harden(files, out=tmp_path)
    assert len(taken) == 121 and torch.equal(weights(resumed.model), weights(hardened.model))
    assert resumed.to_dict()["differences"] == hardened.to_dict()["differences"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["colour"]}, "color"),
        ({"keep": ["color,texture,border,patch,background"]}, "nothing is left to cure"),
        ({"require": "beat_contrl>=1"}, "Did you mean 'beat_control'"),
        ({"require": "clean_cost.high<=2"}, "can never fail"),
        ({"config": {"method": "erm"}}, "chooses the method itself"),
    ],
)
def test_bad_input_names_its_fault(files, options, message):
    with pytest.raises(skindeep.InputError, match=message):
        harden(files, **options)


def test_the_time_is_announced_and_a_shift_that_the_cure_saw_is_named(files, tmp_path, cli):
    flags = ["--val", files[1], "--shift", f"reversed={files[2]}", "--steps", 3, "--unlabelled", files[2]]
    done = cli("harden", MODEL, files[0], "--out", tmp_path, *flags)
    assert "two fine-tunings will take" in done.stderr and "saw images of reversed as --unlabelled" in done.stdout
    assert json.loads((tmp_path / "harden.json").read_text())["cure"]["shifts_not_held_out"] == ["reversed"]
    assert json.loads((tmp_path / "control/run.json").read_text())["unlabelled"] is None


def test_a_group_is_drawn_evenly_which_cures_a_kept_cue_that_marks_it(files, tmp_path):
    usual, rare = np.load(files[0]), np.load(files[2])
    arrays = {key: np.concatenate([usual[key], rare[key][:4]]) for key in ("images", "labels")}
    np.savez(tmp_path / "a.npz", **arrays, site=np.arange(84) // 80)
    data = f"{tmp_path}/a.npz#label=labels"
    content = harden([data, data, files[2]], groups=["site"], keep=["color"], steps=40).to_dict()
    before, control, after = (
        content[name]["shifts"]["reversed"]["accuracy"] for name in ("before", "control", "after")
    )
    assert before == 0 and control < 0.5 and after > 0.9


def test_a_folder_of_the_first_release_keeps_its_cure_and_its_plain_control(files, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(harden_plans, "prescribe", lambda *_: Prescription(OLD_CURE, [], False, "erm"))
        first = harden(files, out=tmp_path, steps=2)
    for path in (tmp_path / "run.json", tmp_path / "control/run.json"):
        run = json.loads(path.read_text())
        del run["settings"]["careful"]
        path.write_text(json.dumps(run))
    again = harden(files, out=tmp_path, steps=2)
    assert (again.to_dict()["cure"]["method"], again.to_dict()["cure"]["control"]) == (OLD_CURE, "erm")
    assert torch.equal(weights(again.model), weights(first.model))


def test_one_class_and_torchrun_are_refused_before_any_work(files, monkeypatch):
    with pytest.raises(skindeep.InputError, match="two classes"):
        skindeep.harden(MODEL, [(torch.rand(3, 8, 8), 0)] * 30)
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(skindeep.InputError, match="without torchrun"):
        harden(files)


def test_subjects_stay_on_one_side_or_are_counted_and_no_warning_is_repeated(files, tmp_path, caplog):
    np.savez(tmp_path / "a.npz", **np.load(files[0]), plant=np.arange(80) // 4)
    data = f"{tmp_path}/a.npz#label=labels"
    split = skindeep.harden(MODEL, data, subject="plant", steps=1).to_dict()
    assert (split["before"]["data"]["images"], split["before"]["data"]["subjects"]) == (8, 2)
    caplog.clear()
    shared = skindeep.harden(MODEL, data, val=f"{data}#rows=0:12", subject="plant", steps=1, mean=2).to_dict()
    assert any("3 subject" in warning for warning in shared["warnings"])
    assert len(set(caplog.messages)) == len(caplog.messages)
