import json

import numpy as np
import pytest

from skindeep.demo import command as demo
from skindeep.demo.digits import STYLES, generate_digits


@pytest.fixture(autouse=True)
def reduced(monkeypatch):
    monkeypatch.setattr(demo, "_TRAIN_IMAGES", 40)
    monkeypatch.setattr(demo, "_TEST_IMAGES", 20)
    monkeypatch.setattr(demo, "_HARDENING_STEPS", 2)
    monkeypatch.setattr(demo, "_SETTINGS", demo._SETTINGS | {"steps": 2, "warmup": 1, "batch_size": 8})


def test_demo_runs_says_that_its_data_is_generated_and_repeats(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = cli("demo", "--out", "demo")
    assert first.returncode == 0, first.stderr
    assert demo.NOTICE in first.stdout
    assert (tmp_path / first.stdout.split("Report: ")[1].strip()).is_file()
    for folder in ("audits/plain", "hardened"):
        assert "data is generated" in (tmp_path / "demo" / folder / "report.html").read_text()
    assert first.stderr.index("Training") < first.stderr.index("Auditing it") < first.stderr.index("Hardening")
    before = (tmp_path / "demo/hardened/harden.json").read_text()
    assert list(json.loads(before)["after"]["shifts"]) == ["colored", "textured"]
    trained, tested = (np.load(tmp_path / f"demo/data/generated-{name}.npz")["images"] for name in ("train", "test"))
    assert not {image.tobytes() for image in trained} & {image.tobytes() for image in tested}

    assert cli("demo", "--out", tmp_path / "demo").returncode == 0
    other_seed = cli("demo", "--out", "demo", "--seed", 1)
    assert (other_seed.returncode, "another seed" in other_seed.stderr) == (2, True)
    assert json.loads((tmp_path / "demo/hardened/harden.json").read_text())["after"] == json.loads(before)["after"]


def test_demo_refuses_a_folder_that_holds_other_files(cli, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert cli("demo", "--out", tmp_path).returncode == 2
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize("style", STYLES)
def test_digits_are_seeded_balanced_and_colored_only_in_the_shifts(style):
    images, labels = generate_digits(style, 30, 0)
    assert np.array_equal(images, generate_digits(style, 30, 0)[0])
    assert np.bincount(labels).tolist() == [3] * 10
    assert (np.ptp(images, axis=3).max() == 0) == (style == "white-on-black")


def test_each_digit_matches_its_label():
    # The nearest neighbor among other draws gets far above one in ten only if the labels name the shapes.
    (known, labels), (asked, truth) = (generate_digits("white-on-black", n, seed=n) for n in (1000, 100))
    known, asked = (images[..., 0].reshape(len(images), -1) / 255 for images in (known, asked))
    nearest = (2 * asked @ known.T - (known**2).sum(1)).argmax(1)
    assert (labels[nearest] == truth).mean() > 0.6
