import base64
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import skindeep
from skindeep.data.imageset import open_data
from skindeep.studies import layout
from skindeep.studies.embedding import embed
from skindeep.studies.grid import DataEntry, read_grid
from skindeep.studies.inputs import find_data, opened, stamp_of_weights
from skindeep.studies.run import study
from tests.data.pictures import write_folder
from tests.learn.test_methods import HeadFirst
from tests.learn.tiny import make_loop, pictures
from tests.studies.tiny import GRID, STEPS, write_bars, write_study


def cells(result, row=0):
    return result.to_dict()["rows"][row]["cells"]


def write_pngs_with_one_broken(folder, images, labels):
    write_folder(folder, zip(images, map(str, labels), strict=True))
    (folder / "0/broken.png").write_bytes(b"broken")
    return folder


def test_cells_are_what_train_and_audit_give(tmp_path):
    result = study(write_study(tmp_path), tmp_path / "out", {"far": tmp_path / "far.npz"})
    figures = []
    for seed in (0, 1):
        flags = {"method": "erm", "steps": 10, "batch_size": 8, "lr": 0.01, "precision": "fp32", "seed": seed}
        model = skindeep.train(f"{tmp_path}/model.py:net", tmp_path / "train.npz", **flags).model
        shifts = {"far": tmp_path / "far.npz"}
        audit = skindeep.audit(model, tmp_path / "near.npz", probes=["radial:r=1"], shifts=shifts).to_dict()
        near, far = audit["clean"]["accuracy"], audit["shifts"]["far"]["accuracy"]
        figures.append([near, audit["probes"]["radial:r=1"]["accuracy"], far, (near + far) / 2, audit["gap"]])
    assert len(set(np.mean(figures, 0))) == 5
    assert [cell["mean"] for cell in cells(result).values()] == pytest.approx(np.mean(figures, 0))
    assert [cell["std"] for cell in cells(result).values()] == pytest.approx(np.std(figures, 0, ddof=1))
    assert [cell["published"]["mean"] for cell in cells(result).values()] == pytest.approx([0.9, 0.7, 0.5, 0.7, 0.2])
    assert [cells(result, row)["Low"]["trained_on"] for row in (0, 1)] == [False, True]
    assert result.to_dict() == json.loads((tmp_path / "out/study.json").read_text())


@pytest.mark.parametrize("form", ["npz", "png"])
def test_a_cut_column_scores_the_middle_of_framed_images_and_all_of_others(tmp_path, form):
    columns = """
      { name = "Cut", test = "far", cut = [12, 8] },
      { name = "Too small to cut", test = "near", cut = [12, 8] },
      { name = "Mean"
    """
    text = "curves = true\n" + GRID.replace('{ name = "Mean"', columns.strip()).replace("steps", "size = 8, steps")
    grid, near = write_study(tmp_path, text), np.load(tmp_path / "near.npz")
    framed, far = np.pad(near["images"], ((0, 0), (2, 2), (2, 2), (0, 0)), constant_values=255), tmp_path / "far.npz"
    np.savez(far, images=framed, labels=near["labels"])
    if form == "png":
        far = write_pngs_with_one_broken(tmp_path / "far", framed, near["labels"])

    result = study(grid, tmp_path / "out", {"far": far})
    found = {name: cell["seeds"] for name, cell in cells(result).items()}
    assert found["Cut"] == found["Too small to cut"] == found["Near"] != found["Far"]
    assert any("broken.png" in warning for warning in result.to_dict()["warnings"]) == (form == "png")
    assert "For Cut, images of 12 pixels a side are cut to their central 8." in (tmp_path / "out/table.md").read_text()


def test_val_chooses_the_weights_that_train_would_and_the_table_says_so(tmp_path):
    text = GRID.replace('name = "Plain"', 'name = "Plain"\nval = "far"').replace("steps", "val_every = 2, steps")
    grid, far, out = write_study(tmp_path, text), tmp_path / "far.npz", tmp_path / "out"
    # With wrong labels, training does harm, and an early checkpoint wins.
    np.savez(far, images=np.load(tmp_path / "near.npz")["images"], labels=np.arange(1, 41) % 4)
    last = study(grid, out).to_dict()["rows"]
    assert "Without far to choose weights on, the last were kept for Plain." in (out / "table.md").read_text()
    chosen = study(grid, out, {"far": far}).to_dict()["rows"]
    assert "chosen on far, which is thus not held out, for Plain." in (out / "table.md").read_text()
    assert chosen[0]["runs"] != last[0]["runs"] and chosen[1]["runs"] == last[1]["runs"]

    config = {"method": "erm", "steps": 10, "batch_size": 8, "lr": 0.01, "precision": "fp32", "val_every": 2}
    direct = skindeep.train(f"{tmp_path}/model.py:net", tmp_path / "train.npz", val=far, config=config)
    kept = json.loads((out / "runs" / chosen[0]["runs"][0] / "run.json").read_text())["result"]
    assert kept == direct.to_dict()["result"] and kept["step"] < 10
    assert chosen[0]["cells"]["Far"]["seeds"]["0"] == kept["val_accuracy"]


def test_val_sees_the_images_through_the_method_with_the_same_draws_each_time(tmp_path):
    rows = "".join(f'[[rows]]\nname = "{p}"\nsettings.method = "greyscale:p={p}"\n' for p in (1, 0.5))
    text = 'val = "near"\n' + GRID[: GRID.index("[[rows]]")].replace("lr = 0.01", "lr = 1e-12, val_every = 1") + rows
    grid, near = write_study(tmp_path, text), np.load(tmp_path / "near.npz")
    content = study(grid, tmp_path / "out").to_dict()
    folders = [tmp_path / "out/runs" / row["runs"][0] for row in content["rows"]]
    gray, half = (
        [json.loads(line)["val_accuracy"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
        for folder in folders
    )
    pixels = (near["images"] @ [0.299, 0.587, 0.114] / 255)[..., None].repeat(3, 3).astype(np.float32)
    np.savez(tmp_path / "gray.npz", images=pixels, labels=near["labels"])
    expected = skindeep.audit(folders[0], tmp_path / "gray.npz", probes=[]).to_dict()["clean"]["accuracy"]
    assert gray == [expected] * 10 and expected != content["rows"][0]["cells"]["Near"]["seeds"]["0"]
    assert half == half[:1] * 10


def test_a_missing_set_is_a_gap_that_is_filled_without_training_again(tmp_path, steps_taken):
    grid, out = write_study(tmp_path), tmp_path / "out"
    before = cells(study(grid, out))
    assert [(before[name]["mean"], before[name]["missing"]) for name in ("Far", "Mean")] == [(None, ["far"])] * 2
    assert "missing" in (out / "table.md").read_text()
    stamps = {path: path.stat().st_mtime_ns for part in ("runs", "scores") for path in (out / part).glob("*/*")}

    after = cells(study(grid, out, {"far": f"{tmp_path}/far.npz#rows=0:20"}))
    assert after["Near"] == before["Near"]
    assert after["Mean"]["mean"] == pytest.approx((after["Near"]["mean"] + after["Far"]["mean"]) / 2)
    assert steps_taken() == STEPS
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


def test_runs_follow_the_content_of_data_and_model_and_not_their_place(tmp_path, steps_taken):
    first = study(write_study(tmp_path / "a"), tmp_path / "out")
    moved = shutil.move(tmp_path / "a", tmp_path / "b") / "tiny.toml"
    assert cells(study(moved, tmp_path / "out")) == cells(first)
    write_bars(tmp_path / "b/near.npz", 7, noise=250)
    assert cells(study(moved, tmp_path / "out"))["Near"]["mean"] < cells(first)["Near"]["mean"]
    assert steps_taken() == STEPS
    write_bars(tmp_path / "b/train.npz", 8)
    study(moved, tmp_path / "out")
    assert steps_taken() == 2 * STEPS
    with (tmp_path / "b/model.py").open("a") as file:
        file.write("# edited")
    study(moved, tmp_path / "out")
    assert steps_taken() == 3 * STEPS


def test_a_killed_study_resumes_to_the_same_table(tmp_path, steps_taken, cli):
    grid = write_study(tmp_path)
    command = ["study", grid, "--out", tmp_path / "out"]
    killed = subprocess.run([sys.executable, "-m", "skindeep", *command], env=os.environ | {"DIE_AT_STEP": "25"})
    assert killed.returncode == -signal.SIGKILL
    assert cli(*command).returncode == 0
    assert STEPS <= steps_taken() <= STEPS + 5
    assert json.loads((tmp_path / "out/study.json").read_text()) == study(grid, tmp_path / "whole").to_dict()


def test_a_failed_run_is_reported_and_the_others_are_kept(tmp_path, cli):
    diverging = '[[rows]]\nname = "Wild"\nsettings = { optimizer = "sgd", lr = 1e30 }\n\n[[rows]]'
    done = cli("study", write_study(tmp_path, GRID.replace("[[rows]]", diverging, 1)), "--out", tmp_path / "out")
    content = json.loads((tmp_path / "out/study.json").read_text())
    assert done.returncode == 1 and "Failed: Wild" in done.stdout
    assert ["non-finite" in failure["reason"] for failure in content["failures"]] == [True, True]
    assert [len(row["cells"]["Near"]["seeds"]) for row in content["rows"]] == [0, 2, 2]


def test_a_test_set_that_does_not_fit_costs_only_its_own_column(tmp_path):
    grid = write_study(tmp_path)
    np.savez(tmp_path / "far.npz", images=np.zeros((4, 8, 8, 3), np.uint8), labels=np.arange(4) + 10)
    result = study(grid, tmp_path / "out", {"far": tmp_path / "far.npz"})
    assert [len(cell["seeds"]) for cell in cells(result).values()] == [2, 2, 0, 0, 2]
    assert "far.npz" in result.to_dict()["failures"][0]["reason"]


def test_a_warning_is_given_once_with_its_test_set_and_runs(tmp_path):
    grid = write_study(tmp_path)
    np.savez(tmp_path / "far.npz", images=np.zeros((40, 8, 8, 3), np.uint8), labels=np.arange(40) % 4)
    warnings = study(grid, tmp_path / "out", {"far": tmp_path / "far.npz"}).to_dict()["warnings"]
    (warning,) = [text for text in warnings if text.startswith("On far: ")]
    assert "near chance" in warning and warning.endswith("(Plain, trained on train, seed 0; and 3 other runs)")


def test_rows_start_from_one_pretraining_or_from_given_weights(tmp_path, steps_taken):
    rows = "".join(
        f'[[rows]]\nname = "{name}"\nstart = "{name}"\nsettings = {{ method = "erm", lr = 1e-9 }}\n'
        for name in ("ours", "theirs")
    )
    starts = '[starts]\ntheirs = {}\nours = { train = ["near"], settings = { steps = 7, lr = 0.1 } }\n'
    grid, out = write_study(tmp_path, GRID[: GRID.index("[[rows]]")] + rows + starts), tmp_path / "out"
    result = study(grid, out)
    assert steps_taken() == 7 + 2 * 10 and cells(result, 1)["Near"]["missing"] == ["theirs"]

    pretrained = next(key for key, run in result.to_dict()["runs"].items() if run["title"] == "ours")
    weights = out / "runs" / pretrained / "model.safetensors"
    for given in (weights, weights.parent):
        for row in study(grid, out, {"theirs": given}).to_dict()["rows"]:
            tuned = load_file(out / "runs" / row["runs"][0] / "model.safetensors")
            assert tuned["1.weight"].allclose(load_file(weights)["1.weight"], atol=1e-6)


def test_curves_have_a_point_for_each_epoch_and_end_at_the_table(tmp_path):
    text = 'curves = true\nmetric = "error"\n' + GRID.replace("steps = 10", "epochs = 3")
    row = study(write_study(tmp_path, text), tmp_path / "out").to_dict()["rows"][0]
    assert list(row["curves"]) == ["Near", "Low"]
    for name, curve in row["curves"].items():
        assert curve["epochs"] == [1, 2, 3]
        assert curve["values"][-1] == pytest.approx(row["cells"][name]["seeds"]["0"])


def test_the_mask_pictures_are_a_white_square_and_the_centered_disc(tmp_path):
    masks = study(write_study(tmp_path), tmp_path / "out").to_dict()["masks"]
    whole, disc = (np.asarray(Image.open(io.BytesIO(base64.b64decode(masks[name][0])))) for name in ("Near", "Low"))
    y, x = np.mgrid[-4:4, -4:4]
    assert (whole == 255).all() and (disc == 255 * (y**2 + x**2 <= 1)[..., None]).all()


def test_equal_rows_share_their_runs_and_seeds_are_counted_by_row(tmp_path, steps_taken):
    rows = study(write_study(tmp_path, GRID + '[[rows]]\nname = "Again"\nseeds = [1]'), tmp_path / "out").to_dict()[
        "rows"
    ]
    assert steps_taken() == STEPS
    assert rows[2]["cells"]["Near"]["seeds"] == {"1": rows[1]["cells"]["Near"]["seeds"]["1"]}
    assert rows[2]["cells"]["Near"]["std"] is None


def test_a_folder_of_another_scale_is_refused(tmp_path, cli):
    grid = write_study(tmp_path)
    study(grid, tmp_path / "out")
    done = cli("study", grid, "--out", tmp_path / "out", "--scale", "paper")
    assert done.returncode == 2 and "another scale" in done.stderr


@pytest.mark.parametrize(
    ("old", "new", "flags", "message"),
    [
        ("seeds", "seds", [], "Did you mean 'seeds'"),
        ("seeds = [0, 1]", "seeds = [1, 1]", [], "appears twice"),
        ("steps = 10", "seed = 10", [], "seeds = "),
        ("steps", "stepz", [], "Did you mean 'steps'"),
        ('"erm"', '"ermm"', [], "Did you mean 'erm'"),
        ('"radial:r=1"', '"sweep"', [], "one accuracy"),
        ('test = "far"', 'test = "farr"', [], "Did you mean 'far'"),
        ('["Near", "Far"]', '["Near", "Gap"]', [], "earlier column"),
        ('test = "far"', 'test = "far", cut = [8, 12]', [], "a smaller side"),
        ('"Far"] }', '"Far"], cut = [12, 8] }', [], "needs test"),
        ("seeds", 'val = "nearr"\nseeds', [], "Did you mean 'near'"),
        ("Low = 70", "Lo = 70", [], "Did you mean 'Low'"),
        ('train = ["train"]', "", [], "no training set"),
        ('"model.py:net"', '"digitz"', [], "Did you mean 'digits'"),
        ('"train.npz"', '"gone.npz"', [], "--data train=DATA"),
        ("", "", ["--data", "farr=x.npz"], "Did you mean 'far'"),
        ("", "", ["--data", "far=x.npz"], "does not exist"),
        ("", "", ["--scale", "smal"], "Did you mean 'small'"),
    ],
)
def test_bad_input_is_refused_before_any_work(tmp_path, cli, old, new, flags, message):
    done = cli("study", write_study(tmp_path, GRID.replace(old, new)), "--out", tmp_path / "out", *flags)
    assert done.returncode == 2 and message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_warning_that_every_run_raises_is_printed_once_for_each_study(tmp_path, caplog):
    grid = write_study(tmp_path)
    far = write_pngs_with_one_broken(tmp_path / "far", **np.load(tmp_path / "near.npz"))
    for studies in (1, 2):
        result = study(grid, tmp_path / f"out{studies}", {"far": far})
        assert caplog.text.count("broken.png") == studies
        assert any("broken.png" in text and "3 other runs" in text for text in result.to_dict()["warnings"])


def test_seeds_are_a_list_and_a_lone_number_is_said_to_be_no_count(tmp_path, caplog):
    with pytest.raises(skindeep.InputError, match="List each number"):
        read_grid(write_study(tmp_path, GRID.replace("[0, 1]", '"0-4"')), "small")
    assert read_grid(write_study(tmp_path, GRID.replace("[0, 1]", "5")), "small").seeds == (5,)
    assert "names one seed" in caplog.text


def test_a_large_grid_speaks_first_and_checks_settings_once_for_a_row(tmp_path, monkeypatch, capsys):
    grid, checks = write_study(tmp_path, GRID.replace("[0, 1]", str(list(range(500))))), []
    merge = layout.merge_config
    monkeypatch.setattr(layout, "merge_config", lambda *given: checks.append(capsys.readouterr().err) or merge(*given))
    monkeypatch.setattr(layout.Layout, "stages", lambda self: sys.exit(len(self.jobs)))
    with pytest.raises(SystemExit, match="1000"):
        study(grid, tmp_path / "out")
    assert "3,000 measurements" in checks[0] and len(checks) < 10


def test_a_limit_takes_the_sample_that_stored_runs_are_named_by(tmp_path):
    write_bars(tmp_path / "a.npz", 0)
    (part,) = find_data("a", DataEntry("a.npz", limit=6), None, tmp_path).parts
    assert opened(part).rows.tolist() == [1, 2, 4, 11, 24, 37]


def test_the_map_is_of_what_enters_the_head_that_runs_last(monkeypatch):
    classifier, given = make_loop(HeadFirst(), method="erm").trainer.classifier, []
    monkeypatch.setattr("sklearn.manifold.TSNE.fit_transform", lambda _, values: given.append(values) or values[:, :2])
    embed(classifier, open_data(pictures(6)))
    expected = classifier.network.body(torch.stack([image for image, _ in pictures(6)]) / 255)
    np.testing.assert_allclose(given[0], expected.detach(), atol=1e-6)


def test_weights_with_a_key_are_named_by_their_content_and_the_key(tmp_path):
    stamps = set()
    for content in (b"a", b"b"):
        (tmp_path / "w.pt").write_bytes(content)
        stamps |= {stamp_of_weights(f"{tmp_path}/w.pt{key}") for key in ("", "#key=ema", "#key=model")}
    assert len(stamps) == 6


def test_a_study_keeps_the_last_weights_of_the_digits_network(tmp_path, cli):
    grid = GRID.replace('"model.py:net"', '"digits"').replace("steps = 10", "steps = 1").replace("[0, 1]", "[0]")
    assert cli("study", write_study(tmp_path / "grid", grid), "--out", tmp_path / "out").returncode == 0
    runs = [json.loads(path.read_text()) for path in (tmp_path / "out").glob("runs/*/run.json")]
    assert [run["settings"]["average"] for run in runs] == [0, 0]


def test_pages_and_summaries_hold_no_absolute_path(tmp_path):
    grid = write_study(tmp_path, GRID.replace('"model.py', f'"{tmp_path}/model.py').replace("{}", '"gone.npz"'))
    near = write_pngs_with_one_broken(tmp_path / "near", **np.load(tmp_path / "near.npz"))
    study(grid, tmp_path / "out", {"near": near})
    for name in ("study.json", "report.html"):
        text = (tmp_path / "out" / name).read_text()
        assert "gone.npz" in text and "broken.png" in text and str(tmp_path) not in text


@pytest.mark.parametrize(("published", "images"), [(True, 50), (False, 40)])
def test_training_images_are_left_out_of_tests_unless_figures_stand_beside_a_papers(tmp_path, published, images):
    text = GRID.replace("[0, 1]", "[0]").replace("published", "published" if published else "# published")
    grid, (train, near) = write_study(tmp_path, text), (np.load(tmp_path / f"{n}.npz") for n in ("train", "near"))
    np.savez(tmp_path / "far.npz", **{key: np.concatenate([near[key], train[key][:10]]) for key in near})
    content = study(grid, tmp_path / "out", {"near": tmp_path / "far.npz"}).to_dict()
    assert {json.loads(path.read_text())["images"] for path in tmp_path.glob("out/scores/*/*")} == {images}
    assert any("Left out 10 images" in warning for warning in content["warnings"]) != published
