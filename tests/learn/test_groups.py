import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import log_softmax
from torch import nn

import skindeep
from skindeep.learn.ranks import Ranks
from skindeep.learn.sampling import EvenSampler
from skindeep.learn.validation import EvaluationSet
from tests.learn.tiny import MODEL, make_loop, pictures, save_sites, save_table, weights


def linear():
    return nn.Sequential(nn.Flatten(), nn.Linear(48, 2))


def planted(path, sizes, seed=0):
    """The site shows plainly in the red channel, and the class faintly in the green. `sizes` is [site][class]."""
    cells = [(site, label) for site in (0, 1) for label in (0, 1) for _ in range(sizes[site][label])]
    sites, labels = torch.tensor(cells).T
    images = torch.randn(len(cells), 3, 4, 4, generator=torch.Generator().manual_seed(seed)) * 30 + 128
    images[:, 0] += (sites * 160 - 80).view(-1, 1, 1)
    images[:, 1] += (labels * 24 - 12).view(-1, 1, 1)
    return save_table(path, images.clamp(0, 255).byte(), labels.tolist(), site=["ab"[site] for site in sites])


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return save_sites(tmp_path_factory.mktemp("sites") / "a.parquet")


@given(st.lists(st.integers(1, 9), min_size=1, max_size=7), st.integers(1, 30), st.integers(1, 3))
def test_even_sampling_shares_each_batch_out_and_stays_in_range(sizes, size, variants):
    cells = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = EvenSampler(cells)(0, 5, size, variants * len(cells))
    assert len(rows) == size and rows.max() < variants * len(cells)
    assert np.ptp(np.bincount(cells[rows % len(cells)], minlength=len(sizes))) <= 1


def test_even_sampling_reaches_each_image_in_inverse_proportion_to_its_cell():
    cells = np.array([0, 1, 1, 2, 2, 2, 2])
    rows = np.concatenate([EvenSampler(cells)(0, step, 2, 7) for step in range(2000)])
    assert np.bincount(rows) / 4000 == pytest.approx(1 / 3 / np.bincount(cells)[cells], abs=0.02)


@pytest.mark.parametrize(("groups", "cells"), [([], 3), (["site"], 6), (["site", "half"], 12)])
def test_balanced_shows_each_cell_equally_often(sites, groups, cells):
    trainer = make_loop(data=sites, groups=groups, method="balanced", batch_size=24).trainer
    trainer.update = lambda pixels, labels, rows: seen.extend(rows.tolist()) or torch.zeros(())
    seen = []
    trainer.advance()
    counts = Counter((row % 3, row % 4 == 0, row < 24)[: 1 + len(groups)] for row in seen)
    assert list(counts.values()) == [24 // cells] * cells


@pytest.mark.parametrize("size", [3, 10])
def test_group_dro_follows_the_papers_update(tmp_path, size):
    data = planted(tmp_path / "a.parquet", [[9, 3], [3, 9]])
    options = {"optimizer": "sgd", "momentum": 0, "weight_decay": 0, "lr": 0.1, "schedule": "constant"}
    trainer = make_loop(linear(), data, groups="site", method="group-dro:eta=0.7", batch_size=size, **options).trainer
    layer, batches, update = trainer.classifier.network[1], [], trainer.update
    trainer.update = lambda *batch: batches.append(batch) or update(*batch)
    theta, q = torch.cat([layer.weight, layer.bias[:, None]], 1).detach().double().numpy(), np.full(4, 0.25)
    for step in range(5):
        trainer.advance()
        pixels, labels, rows = (part.numpy() for part in batches[-1])
        x, cells = np.c_[pixels.reshape(size, -1) / 255, np.ones(size)], 2 * (rows >= 12) + labels
        logs, member = log_softmax(x @ theta.T, 1), np.eye(4)[cells]
        member /= member.sum(0).clip(1)
        losses = -logs[range(size), labels] @ member
        q = q * np.exp(0.7 * losses)
        q /= q.sum()
        theta -= 0.1 * ((np.exp(logs) - np.eye(2)[labels]) * (member @ q)[:, None]).T @ x
        assert trainer.losses[step].item() == pytest.approx(q @ losses, rel=1e-4)
    np.testing.assert_allclose(trainer.objective.extras[0].logs.exp(), q, rtol=1e-3)
    np.testing.assert_allclose(layer.weight.detach(), theta[:, :-1], atol=1e-4)


@pytest.mark.parametrize("method", ["group-dro:eta=1", "skindeep+group-dro+par", "balanced+randconv"])
def test_a_grouped_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, sites, method):
    options = {"data": sites, "val": sites, "groups": "site", "method": method, "steps": 4, "val_every": 2}
    whole, stopped, resumed = (make_loop(**options, filters=["clean", "radial"]) for _ in range(3))
    for _ in range(2):
        stopped.take_step()
    stopped._save(tmp_path)
    resumed.folder = tmp_path
    assert torch.equal(weights(whole.run()), weights(resumed.run())) and whole.metrics == resumed.metrics
    assert torch.equal(weights(whole.trainer.objective), weights(resumed.trainer.objective))


def test_both_methods_lift_the_worst_group(tmp_path):
    data = planted(tmp_path / "a.parquet", [[285, 15], [15, 285]])
    test, worst = planted(tmp_path / "b.parquet", [[100, 100], [100, 100]], seed=1), {}
    for method in ("erm", "balanced", "group-dro"):
        options = {"method": method, "steps": 150, "val_every": 150, "batch_size": 32, "lr": 0.02}
        loop = make_loop(f"{__file__}:linear", data, val=test, groups="site", **options)
        loop.run()
        worst[method] = loop.metrics[-1]["val_worst_group"]["accuracy"]
    assert min(worst["balanced"], worst["group-dro"]) > max(0.7, worst["erm"] + 0.3)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([[20, 9], [10, 20]], ("b", "0", 10)), ([[9, 4], [0, 9]], ("a", "1", 4)), ([[20, 9], [0, 20]], ("a", "1", 9))],
)
def test_a_small_cell_decides_only_if_it_is_clearly_below_the_large_ones(tmp_path, sizes, expected):
    data = planted(tmp_path / "a.parquet", sizes)
    loop = make_loop(linear(), data, val=data, groups="site", method="erm")
    layer = loop.trainer.classifier.network[1].requires_grad_(False)
    layer.weight.zero_()[1, :16], layer.bias[:] = 1, torch.tensor([8, 0])  # it answers by the site alone
    scores = loop.val.scores(loop.trainer.classifier, Ranks())
    assert tuple(scores["val_worst_group"].values()) == (0, *expected)
    assert scores["val_accuracy"] == (sizes[0][0] + sizes[1][1]) / np.sum(sizes)


def test_the_worst_group_chooses_the_weights_and_is_recorded_and_printed(tmp_path, cli):
    data = planted(tmp_path / "a.parquet", [[90, 10], [10, 90]])
    val = planted(tmp_path / "b.parquet", [[60, 10], [10, 60]], seed=1)
    (tmp_path / "a.toml").write_text("val_every = 1")
    command = ["train", f"{__file__}:linear", data, "--val", val, "--method", "erm", "--steps", 30, "--lr", 0.01]
    command += ["--config", tmp_path / "a.toml", "--out", tmp_path / "run"]
    done = cli(*command, "--group", "site")
    entries = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    kept = json.loads((tmp_path / "run/run.json").read_text())["result"]
    worst = kept["val_worst_group"]
    assert worst["accuracy"] == max(entry["val_worst_group"]["accuracy"] for entry in entries)
    assert f"{worst['accuracy']:.1%} on the {worst['images']} images of class '{worst['label']}' where" in done.stdout
    assert cli(*command, "--group", "site").stdout == done.stdout
    assert "another group" in cli(*command).stderr


def test_the_worst_group_outranks_accuracy_which_breaks_ties(monkeypatch):
    course = iter([(0.2, 0.9), (0.5, 0.7), (0.5, 0.6), (0.4, 0.95)])
    scores = ({"val_worst_group": {"accuracy": worst}, "val_accuracy": mean} for worst, mean in course)
    monkeypatch.setattr(EvaluationSet, "scores", lambda *_: next(scores))
    loop = make_loop(val=pictures(3, seed=1), method="erm", steps=4, val_every=1)
    loop.run()
    assert loop.best["step"] == 2


def test_balanced_without_groups_is_chosen_by_balanced_accuracy():
    val = [item for row, item in enumerate(pictures(seed=1)) if row < 6 or row % 3 == 0]
    result = skindeep.train(MODEL, pictures(), val=val, method="balanced", steps=2)
    right = np.array([result.model(image[None] / 255).argmax().item() == label for image, label in val])
    expected = np.mean([right[[label == kind for _, label in val]].mean() for kind in range(3)])
    assert result.to_dict()["result"]["val_balanced_accuracy"] == pytest.approx(expected)


def test_other_groups_on_a_used_folder_are_refused(tmp_path, sites):
    options = {"method": "balanced", "steps": 1}
    for name, first, second in (("a", None, "site"), ("b", "site", "half")):
        skindeep.train(MODEL, sites, out=tmp_path / name, groups=first, **options)
        with pytest.raises(skindeep.InputError, match="another group"):
            skindeep.train(MODEL, sites, out=tmp_path / name, groups=second, **options)


def test_training_subjects_are_left_out_of_validation(tmp_path, sites):
    val = save_sites(tmp_path / "b.parquet", 12, seed=20)
    result = skindeep.train(MODEL, sites, val=val, subject="patient", steps=1)
    right = [result.model(image[None] / 255).argmax().item() == label for image, label in pictures(12, seed=20)[8:]]
    run = result.to_dict()
    assert run["warnings"][0].startswith("8 of the 12 images") and run["result"]["val_accuracy"] == np.mean(right)


@pytest.mark.parametrize("groups", [[], ["patient"]])
def test_a_summary_holds_no_path_and_no_subjects_id(tmp_path, groups):
    rows = [(f"MRN{70000 + row // 3}", f"MRN{70000 + row // 3}_{row}.png", row % 3) for row in range(24)]
    for (_, name, _), (image, _) in zip(rows, pictures(24), strict=True):
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(tmp_path / name)
    (tmp_path / rows[4][1]).write_text("broken")
    for name, part in (("a", rows[:18]), ("b", rows[15:])):
        (tmp_path / f"{name}.csv").write_text("patient,path,label\n" + "".join(f"{a},{b},{c}\n" for a, b, c in part))
    options = {"val": tmp_path / "b.csv", "subject": "patient", "groups": groups, "method": "balanced", "steps": 1}
    result = skindeep.train(MODEL, tmp_path / "a.csv", out=tmp_path / "run", **options)
    texts = [str(result), *((tmp_path / "run" / name).read_text() for name in ("run.json", "metrics.jsonl"))]
    assert not any(
        secret in text for text in texts for secret in ("MRN", "mrn", str(tmp_path), str(Path(MODEL).parent))
    )
    (skipped,) = result.to_dict()["data"]["skipped"]
    assert json.loads((tmp_path / "run/subjects.json").read_text())["files"][skipped["path"]].endswith(rows[4][1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "site"}, "--group has no effect"),
        ({"groups": "site", "method": "balanced"}, "3 of 6 pairs of group and class have under 10 training images"),
        ({"groups": "site", "method": "balanced", "val": pictures(seed=1)}, "lacks a column of --group"),
    ],
)
def test_a_flag_that_does_less_than_it_seems_to_is_warned_of(sites, options, message):
    assert message in skindeep.train(MODEL, sites, steps=1, **options).to_dict()["warnings"][0]


@pytest.mark.parametrize(
    "options", [{"groups": "sites"}, {"subject": "sites"}, {"groups": "sites", "method": "balanced"}]
)
def test_a_misspelled_column_is_refused(sites, options):
    with pytest.raises(skindeep.InputError, match="Did you mean 'site'"):
        skindeep.train(MODEL, sites, steps=1, **options)
