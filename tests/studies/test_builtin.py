"""The built-in grids, held to the papers."""

import io
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from scipy.io import savemat
from torch import nn

import skindeep
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn.methods import parse_method
from skindeep.learn.ranks import Ranks
from skindeep.learn.settings import resolve_settings
from skindeep.measure.probes import parse_probes
from skindeep.models.load import load_model
from skindeep.studies.grid import BUILT_IN, find_grid, read_grid
from skindeep.studies.run import _here, run_grid, study
from skindeep.workflows.train import Plan, merge_config, prepare

NAMES = ("digits", "digits-ablation", "fourier-cifar10", "fourier-svhn", "pacs", "pacs-transfer")


def paper(name):
    return read_grid(find_grid(name), "paper")


def built(model):
    return load_model(model, ModelOptions(), torch.device("cpu"), tuple)


@pytest.fixture(scope="module")
def resolved():
    classifier = built("preact-resnet11")

    def resolve(config, images):
        given = merge_config(config, {})[0]
        return resolve_settings(given, parse_method(given["method"]), classifier, images)

    return resolve


@pytest.mark.parametrize("name", NAMES)
def test_both_scales_are_valid_and_only_the_small_one_has_a_caveat(name, resolved):
    assert {path.stem for path in BUILT_IN.iterdir()} == set(NAMES)
    for scale in ("paper", "small"):
        grid = read_grid(find_grid(name), scale)
        starts = [start.settings for start in grid.starts.values() if start.train]
        for config in (*map(grid.settings_of, grid.active_rows), *starts):
            assert resolved(config, 1000).steps > 0
            has_batch_norm = "resnet" in grid.model
            assert "randconv" not in config["method"] or ("per_image=true" in config["method"]) == has_batch_norm
        assert ("too little to rank" in grid.caveat) == (scale == "small")


@pytest.mark.parametrize(
    ("name", "row", "images", "epochs", "drops", "first", "rate", "decay"),
    [
        ("fourier-svhn", "Radial", 604_388, 40, (20, 30), 0.01, 0.01, 5e-4),
        ("fourier-svhn", "Augmented", 604_388, 40, (20, 30), 0.01, 0.01, 5e-4),
        ("fourier-cifar10", "Unfiltered", 50_000, 100, (50, 75), 0.01, 0.1, 1e-4),
        ("fourier-cifar10", "Augmented", 50_000, 120, (60, 80), 0.01, 0.1, 1e-4),
    ],
)
def test_fourier_schedules(resolved, name, row, images, epochs, drops, first, rate, decay):
    grid = paper(name)
    assert sum(grid.data[part].images for part in grid.train) == images
    rows = [found for found in grid.rows if found.name == row]
    assert [found.model or grid.model for found in rows] == ["preact-resnet92", "preact-resnet200"]
    epoch = images * (3 if row == "Augmented" else 1) / 128
    for settings in (resolved(grid.settings_of(found), images) for found in rows):
        assert settings.steps == pytest.approx(epochs * epoch, abs=1)
        assert (settings.optimizer, settings.nesterov, settings.momentum) == ("sgd", True, 0.9)
        assert (settings.batch_size, settings.weight_decay) == (128, decay)
        assert (settings.shift, settings.flip) == ((4, True) if "cifar" in name else (0, False))
        steps = [0, 399, 400, *(round(drop * epoch) + side for drop in drops for side in (-2, 2))]
        expected = [first, first, rate, rate, rate / 10, rate / 10, rate / 100]
        assert [settings.rate(step) for step in steps] == pytest.approx(expected)


@pytest.mark.parametrize(("name", "radius"), [("fourier-cifar10", 11), ("fourier-svhn", 4.25)])
def test_training_and_testing_share_the_papers_masks(name, radius):
    grid = paper(name)
    probes = ["clean", f"radial:r={radius}", "random:p=0.1,seed=0,masks=1,protect_mean=false"]
    assert [column.probe for column in grid.tested] == probes
    assert [row.settings.get("filters") for row in grid.active_rows] == [
        None,
        probes[1:2],
        probes[2:],
        probes,
        None,
    ] * 2


def test_the_fitted_scale_gives_each_row_the_same_steps_and_one_mask_that_drops_a_mean(resolved):
    grid = read_grid(find_grid("fourier-cifar10"), "fitted")
    assert [row.title for row in grid.active_rows] == ["Unfiltered", "Radial", "Random", "Augmented", "Random 2"]
    assert len({resolved(grid.settings_of(row), 50_000).steps for row in grid.active_rows}) == 1
    assert not any(entry.limit for entry in grid.data.values()) and built(grid.model).preprocess.size == (32, 32)
    probes = {column.name: column.probe for column in grid.tested}
    for row, means in ((grid.active_rows[2], [1, 1, 1]), (grid.active_rows[4], [0, 1, 1])):
        (spec,) = row.settings["filters"]
        assert spec == probes[row.name]
        assert parse_probes(spec)[spec].gains((3, 32, 32))[0, :, 0, 0].tolist() == means
    with pytest.raises(skindeep.InputError, match="fitted"):
        read_grid(find_grid("digits"), "fitted")


@pytest.mark.parametrize("depth", [92, 200])
def test_depth_counts_the_layers_on_the_main_path(depth):
    layers = built(f"preact-resnet{depth}").network.named_modules()
    assert sum(isinstance(layer, nn.Conv2d | nn.Linear) and "project" not in name for name, layer in layers) == depth


@pytest.mark.parametrize(("name", "rows"), [("digits", 11), ("digits-ablation", 27)])
def test_digits_protocol(resolved, name, rows):
    grid = paper(name)
    of_the_paper = [row for row in grid.rows if row.name != "skindeep"]
    assert (grid.model, len(grid.seeds), len(of_the_paper)) == ("digits", 5, rows)
    assert {column.name: column.cut for column in grid.columns if column.cut} == {"MNIST-M": (32, 28)}
    for row in of_the_paper:
        settings = resolved(grid.settings_of(row), 10_000)
        assert (settings.steps, settings.batch_size, settings.optimizer) == (10_000, 32, "adam")
        assert (settings.rate(0), settings.rate(9_999), settings.weight_decay) == (1e-4, 1e-4, 0)
        if "randconv" in settings.method:
            assert (grid.val_of(row), settings.val_every) == ("mnist", 250)


@pytest.mark.parametrize(("name", "rows"), [("pacs", 11), ("pacs-transfer", 10)])
def test_pacs_protocol(resolved, name, rows):
    grid = paper(name)
    assert (grid.model, len(grid.rows)) == ("torchvision:alexnet", rows)
    for column in grid.tested:
        assert sorted([column.test, *column.train]) == ["art", "cartoon", "photo", "sketch"]
    for row in grid.rows:
        settings = resolved(grid.settings_of(row), 7_000)
        assert (settings.steps, settings.batch_size, settings.nesterov, settings.weight_decay) == (
            50_000,
            128,
            True,
            5e-4,
        )
        assert [settings.rate(step) for step in (0, 39_999, 40_000)] == pytest.approx([1e-3, 1e-3, 1e-4])


@pytest.mark.parametrize("name", ["digits", "pacs", "pacs-transfer"])
def test_published_means_agree_with_their_cells(name):
    grid = paper(name)
    mean = next(column for column in grid.columns if column.mean)
    for row in (row for row in grid.rows if row.name != "skindeep"):
        cells = [row.published[part][0] for part in mean.mean]
        assert row.published[mean.name][0] == pytest.approx(np.mean(cells), abs=0.011), row.title


def paper_recipes():
    """Each distinct model and settings, under the name of the first row that has them."""
    found = {}
    for name in NAMES:
        grid = paper(name)
        recipes = [(row.title, row.model or grid.model, grid.settings_of(row)) for row in grid.active_rows]
        recipes += [(key, grid.model, start.settings) for key, start in grid.starts.items() if start.train]
        for title, model, config in recipes:
            found.setdefault(repr((model, config)), pytest.param(model, config, id=f"{name}: {title}"))
    return list(found.values())


@pytest.mark.parametrize(("model", "config"), paper_recipes())
def test_each_paper_recipe_steps_its_real_architecture(model, config):
    random = np.random.default_rng(0)
    data = [(Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)), label) for label in (0, 1)]
    flags = {"steps": 2, "batch_size": 2, "precision": "fp32", "from_scratch": "alexnet" in model or None}
    plan = Plan(model, [open_data(data)], *merge_config(config, flags))
    trainer = prepare(plan, torch.device("cpu"), Ranks())[0].trainer
    first = next(trainer.classifier.network.parameters())
    before = first.detach().clone()
    trainer.advance()
    assert trainer.losses[0] > 0 and first.isfinite().all() and not first.equal(before)


def test_defaults_that_cannot_be_downloaded_name_the_way_out(tmp_path):
    with pytest.raises(skindeep.InputError, match="--data train=DATA"):
        study("fourier-cifar10", tmp_path / "out")


def shortened(name, out, data):
    """The first row of a built-in study, for a few steps."""
    grid = paper(name)
    grid = replace(
        grid, rows=grid.rows[:1], seeds=(0,), settings=grid.settings | {"steps": 20, "lr": 1e-3, "batch_size": 10}
    )
    return run_grid(grid, find_grid(name), "paper", out, data, "fp32", nullcontext(partial(_here, device="cpu")))


def test_digits_reads_the_layouts_of_synth_and_mnist_c(tmp_path):
    """SYNTH is laid out as SVHN is: X is (32, 32, 3, N), and y (N, 1)."""
    labels = np.arange(20) % 10
    images = np.zeros((20, 28, 28, 1), np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[label // 5 * 14 :][:14, label % 5 * 5 :][:, :5] = 255
    np.savez(tmp_path / "train.npz", images=images, labels=labels)
    colored = np.pad(images, ((0, 0), (2, 2), (2, 2), (0, 0))).repeat(3, 3)
    savemat(tmp_path / "synth_test_32x32.mat", {"X": colored.transpose(1, 2, 3, 0), "y": labels[:, None]})
    parts = paper("digits").data["mnist-c"].parts
    for index, part in enumerate([*parts, "identity/test_images.npy"]):
        path = tmp_path / "c" / part
        path.parent.mkdir(parents=True)
        np.save(path, images)
        np.save(path.with_name("test_labels.npy"), labels if index < 6 else (labels + 1) % 10)
    data = {"train": tmp_path / "train.npz", "synth": tmp_path / "synth_test_32x32.mat", "mnist-c": tmp_path / "c"}

    content = shortened("digits", tmp_path / "out", data).to_dict()
    row = content["rows"][0]
    direct = skindeep.audit(tmp_path / "out/runs" / row["runs"][0], data["synth"], probes=[]).to_dict()
    assert len(parts) == 15 and row["cells"]["MNIST-C"]["mean"] == pytest.approx(6 / 15)
    assert row["cells"]["SYNTH"]["mean"] == direct["clean"]["accuracy"] > 0.3
    assert row["cells"]["DG-Avg"]["mean"] is None
    assert row["cells"]["Mean of three"]["published"]["mean"] == pytest.approx(0.5718, abs=5e-5)
    assert len(row["embeddings"]["SYNTH"]["x"]) == 20

    (tmp_path / "c" / parts[-1]).unlink()
    cell = shortened("digits", tmp_path / "out", data).to_dict()["rows"][0]["cells"]["MNIST-C"]
    assert (cell["mean"], cell["missing"]) == (None, ["mnist-c"])

    # As one table, each kind of corruption still counts once, however many rows it has.
    rows = []
    for index, part in enumerate([*parts, "identity/"]):
        for image, label in list(zip(images, labels.tolist(), strict=True)) * (2 if index < 6 else 1):
            Image.fromarray(image[..., 0]).save(file := io.BytesIO(), "PNG")
            cells = {"label": (label + (index >= 6)) % 10, "corruption": part.split("/")[0]}
            rows.append({"image": {"bytes": file.getvalue(), "path": None}, **cells})
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "c.parquet")
    content = shortened("digits", tmp_path / "out", data | {"mnist-c": tmp_path / "c.parquet"}).to_dict()
    assert content["rows"][0]["cells"]["MNIST-C"]["mean"] == pytest.approx(6 / 15)
    assert content["data"]["mnist-c"]["images"] == 21 * 20


def test_a_grid_may_give_only_its_changes_to_a_built_in_one(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('base = "pacs"\nseeds = [7]\nsettings.epochs = 2')
    mine, base = read_grid(path, "paper"), paper("pacs")
    lengths = {"steps": None, "epochs": 2}
    assert (mine.seeds, mine.rows, mine.data) == ((7,), base.rows, base.data)
    assert {"steps": None} | mine.settings == base.settings | lengths
    path.write_text('base = "pax"')
    with pytest.raises(skindeep.InputError, match="pacs"):
        read_grid(path, "paper")
