import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import skindeep
from skindeep.core.options import Columns
from skindeep.data.imageset import open_data
from skindeep.hardening.sets import hold_out
from skindeep.learn import loop
from skindeep.learn.trainer import Trainer
from tests.learn.tiny import weights

MODEL = f"{__file__}:colorist"


def colorist():
    """Tells the classes apart by red against blue alone."""
    layer = nn.Linear(3 * 8 * 8, 2, bias=False)
    tint = torch.tensor([1.0, 0, -1]).repeat_interleave(64) / 64
    layer.weight.data = torch.stack([tint, -tint])
    return nn.Sequential(nn.Flatten(), layer)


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
    assert content["cure"]["method"].startswith("cure:color=true,texture=false")
    assert [audit["shifts"]["reversed"]["accuracy"] for audit in (before, control)] == [0, 0]
    assert after["shifts"]["reversed"]["accuracy"] > 0.9 and content["beat_control"]
    assert content["clean_cost"]["value"] == before["clean"]["accuracy"] - after["clean"]["accuracy"]
    assert after["reliance"]["color"]["trained_on"] and content["recommended"] == "after"


def test_averages_are_judged_without_the_change_of_a_remedy_that_lost(hardened):
    remedies = {one["name"]: one for one in hardened.to_dict()["remedies"]}
    assert remedies["cure of color"]["chosen"] and not remedies["surfaces"]["chosen"]
    assert remedies["surfaces"]["accuracies"].keys() == {"home", "color", "surfaces"}
    assert remedies["the control's weights"]["accuracies"].keys() == {"home", "color"}


def test_the_folder_is_a_run_of_the_hardened_model(hardened, files):
    assert json.loads((hardened.out / "harden.json").read_text()) == hardened.to_dict()
    again = skindeep.audit(hardened.out, files[2], probes=[]).to_dict()
    assert again["clean"]["accuracy"] == hardened.to_dict()["after"]["shifts"]["reversed"]["accuracy"]


def test_a_kept_cue_stays_and_the_failure_is_plain_and_the_control_gets_the_same_budget(files, tmp_path, cli):
    flags = ["--val", files[1], "--shift", f"reversed={files[2]}", "--steps", 5, "--keep", "color"]
    flags += [
        "--require",
        "beat_control>=1",
        "--require",
        "recommended>=1",
        "--require",
        "after.per_class.1.recall>=0.5",
    ]
    done = cli("harden", MODEL, files[0], "--out", tmp_path, *flags)
    assert done.returncode == 3 and done.stdout.startswith("No model is recommended.")
    assert "FAILED: beat_control>=1" in done.stdout and "Passed: after" in done.stdout
    assert "--site DATA" in done.stdout and "FAILED: recommended>=1" in done.stdout
    cure, control = (json.loads((folder / "run.json").read_text()) for folder in (tmp_path, tmp_path / "control"))
    assert "color=false" in cure["settings"]["method"] and "color" not in cure["history"]["perturbs"]
    assert all(control["settings"][key] == cure["settings"][key] for key in ("steps", "batch_size", "lr"))


def test_without_a_shift_beat_control_is_null_and_a_cure_that_removed_a_cue_ships(files):
    rules = ["beat_control<=0", "evidence.difference.low>=0", "recommended>=1"]
    content = harden(files, shifts=None, require=rules).to_dict()
    assert content["beat_control"] is None and "relies clearly less on color" in content["reason"]
    assert [(rule["passed"], "--shift" in rule.get("needs", "")) for rule in content["rules"]] == [
        (False, True),
        (False, True),
        (True, False),
    ]


def test_rules_on_the_audits_pass_only_on_evidence(files):
    """Four images leave a cue undecided, and a shift of training images proves nothing."""
    rules = [f"{name}.reliance.color.flagged<=0" for name in ("before", "control", "after")]
    rules += ["after.shifts.again.accuracy>=0.5", "differences.after_vs_before.shifts.again.accuracy>=-0.5"]
    content = harden(files, shifts={"again": files[0]}, limit=4, steps=1, require=rules).to_dict()
    assert all(not rule["passed"] and rule["needs"] for rule in content["rules"])
    assert content["beat_control"] is None and content["cure"]["shifts_not_held_out"] == ["again"]


def test_copies_of_data_are_left_out_of_all_three_audits(files, tmp_path):
    trained, new = np.load(files[0]), np.load(files[2])
    copies = {"images": trained["images"][:60], "labels": trained["labels"][:60]}
    np.savez(mixed := tmp_path / "mixed.npz", **{key: np.concatenate([copies[key], new[key][:20]]) for key in new})
    content = harden(files, val=mixed, shifts={"web": mixed}, steps=1).to_dict()
    for audit in (content[name] for name in ("before", "control", "after")):
        assert [(part["images"], part["left_out"]) for part in (audit["data"], audit["shifts"]["web"])] == [
            (20, 60)
        ] * 2
    assert content["before"]["clean"]["accuracy"] == content["before"]["shifts"]["web"]["accuracy"] == 0


def test_the_tenth_keeps_copies_together_whatever_the_order_of_the_rows(files, tmp_path):
    stored = np.load(files[0])
    images = np.concatenate([stored["images"], stored["images"][:, :, ::-1]])
    tenths = []
    for order in (np.arange(160), np.random.default_rng(0).permutation(160)):
        np.savez(tmp_path / "a.npz", images=images[order], labels=np.tile(stored["labels"], 2)[order])
        tenths.append(set(order[hold_out(open_data(tmp_path / "a.npz"), 0.1, Columns(), 0, "").held_out.rows]))
    assert tenths[0] == tenths[1] and len(tenths[0]) == 16 and {(row + 80) % 160 for row in tenths[0]} == tenths[0]


def test_a_tenth_that_the_start_was_trained_on_is_marked_and_can_still_bound_the_cost(files):
    start = skindeep.train(MODEL, files[0], method="erm", steps=1, mean=0.5, std=0.5).model
    content = skindeep.harden(start, files[0], steps=1, keep="color", require="after.clean.accuracy>=0.5").to_dict()
    assert content["after"]["data"]["images"] == 8 and content["after"]["data"]["seen_in_training"]
    assert content["recommended"] == "after" and not content["rules"][0]["passed"]


def test_export_takes_only_the_recommended_model(hardened, files, tmp_path, cli):
    lost, file = (
        harden(files, shifts={"a": files[1]}, out=tmp_path / "lost", steps=1, keep="color"),
        tmp_path / "model.pt2",
    )
    for model in (lost, lost.model, lost.control, lost.out, str(lost.out), lost.out / "control"):
        with pytest.raises(skindeep.InputError, match=r"Keep the starting model, \S*colorist\. .*--anyway"):
            skindeep.export(model, file)
    with pytest.raises(skindeep.InputError, match="did not recommend the hardened model"):
        skindeep.export(MODEL, file, weights=lost.out / "model.safetensors", size=8)
    with pytest.raises(skindeep.InputError, match="Export the hardened model instead"):
        skindeep.export(hardened.out / "control", file)
    unjudged = shutil.copytree(hardened.out, tmp_path / "unjudged", ignore=shutil.ignore_patterns("harden.json"))
    for _ in ("with its hidden file", "without"):
        done = cli("export", unjudged, "--out", file)
        assert done.returncode == 2 and "holds no verdict" in done.stderr and not file.exists()
        (unjudged / ".request.json").unlink(missing_ok=True)
    assert cli("export", lost.out, "--out", file, "--anyway").returncode == 0 and file.exists()
    assert skindeep.export(hardened, tmp_path / "won.pt2").exists()


@pytest.mark.parametrize("stop_at", [60, 140])  # in the control, and in the cure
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
    assert len(taken) <= 121 + 15 * 3 and torch.equal(weights(resumed.model), weights(hardened.model))
    assert resumed.to_dict()["differences"] == hardened.to_dict()["differences"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["colour"]}, "color"),
        ({"require": "beat_contrl>=1"}, "Did you mean 'beat_control'"),
        ({"require": "clean_cost.high<=2"}, "can never fail"),
        ({"config": {"method": "erm"}}, "chooses the method itself"),
    ],
)
def test_bad_input_names_its_fault(files, options, message):
    with pytest.raises(skindeep.InputError, match=message):
        harden(files, **options)


def test_a_shift_whose_images_were_given_as_unlabelled_takes_no_part(files, tmp_path, cli):
    np.save(pool := tmp_path / "pool.npy", np.load(files[2])["images"][:, :, ::-1])
    flags = ["--val", files[1], "--shift", f"reversed={files[2]}", "--steps", 3, "--unlabelled", pool]
    done = cli("harden", MODEL, files[0], "--out", out := tmp_path / "out", *flags)
    assert "two fine-tunings will take" in done.stderr and "look-alikes: reversed" in done.stdout
    content = json.loads((out / "harden.json").read_text())
    assert content["cure"]["shifts_not_held_out"] == ["reversed"] and content["beat_control"] is None
    assert json.loads((out / "control/run.json").read_text())["unlabelled"] is None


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


def test_a_folder_that_other_defaults_began_stays_whole(files, tmp_path, monkeypatch):
    first = harden(files, out=tmp_path, val=None, steps=2)
    (tmp_path / "harden.json").unlink()
    monkeypatch.setattr("skindeep.hardening.prepare._TENTH", 0.2)
    with pytest.raises(skindeep.InputError, match="Nothing was overwritten: choose another --out"):
        harden(files, out=tmp_path, val=None, steps=2)
    again = skindeep.audit(tmp_path, files[2], probes=[]).to_dict()
    assert again["clean"]["accuracy"] == first.to_dict()["after"]["shifts"]["reversed"]["accuracy"]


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
    assert any("3 subject" in warning for warning in shared["warnings"]) and shared["recommended"] == "before"
    assert len(set(caplog.messages)) == len(caplog.messages)


def test_a_subject_of_data_is_left_out_of_val_and_no_id_or_path_is_passed_on(files, tmp_path):
    for name, file, first in (("train", files[0], 0), ("val", files[1], 17)):
        rows, stored = ["path,label,patient"], np.load(file)
        for row, (pixels, label) in enumerate(zip(stored["images"], stored["labels"], strict=True)):
            patient = f"MRN{9000 + first + row // 4}"
            Image.fromarray(pixels).save(path := tmp_path / f"{patient}-{name}-{row}.png")
            rows.append(f"{path},{label},{patient}")
        path.write_bytes(b"")
        (tmp_path / f"{name}.csv").write_text("\n".join(rows))
    options = {"val": tmp_path / "val.csv", "subject": "patient", "steps": 1, "out": tmp_path / "out"}
    result = skindeep.harden(MODEL, tmp_path / "train.csv", **options)
    assert result.to_dict()["after"]["data"]["left_out"] == 12
    for text in (str(result), *((result.out / name).read_text() for name in ("report.html", "harden.json"))):
        assert "MRN9" not in text and str(tmp_path) not in text and str(Path(__file__).parent.resolve()) not in text
