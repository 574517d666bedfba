import json

import numpy as np
import pytest
from PIL import Image, ImageOps

import skindeep
from skindeep.scanning import reading, sample
from tests.report.conftest import browser, open_report  # noqa: F401
from tests.scanning.scenes import scenes, stored, write_manifest

NAMES = ["<b>", "=1+1", "$x$"]
SIZES = dict.fromkeys(NAMES, 20)


def framed(image, label, _):
    return ImageOps.expand(image, 4, dict(zip(NAMES, ["red", "green", "blue"], strict=True))[label])


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root, train = tmp_path_factory.mktemp("scan"), scenes(SIZES, framed)
    copies = [(stored(image.resize((30, 30)), quality=50), label) for image, label in train[:4]]
    sites = [f"<i>{label}" for _, label in train]
    return {
        "data": write_manifest(root / "train", train, patient=range(60), site=sites),
        "val": write_manifest(root / "val", copies + scenes(SIZES, framed, 1), patient=range(57, 121)),
        "field": write_manifest(root / "field", scenes(SIZES, seed=2, side=40)),
    }


@pytest.fixture(scope="module")
def result(sets, tmp_path_factory):
    options = {"val": sets["val"], "shifts": {"<s>": sets["field"]}, "groups": ["site"], "subject": "patient"}
    return skindeep.scan(sets["data"], out=tmp_path_factory.mktemp("out"), **options)


def test_the_file_holds_the_figures(result):
    found = json.loads((result.out / "scan.json").read_text())
    assert found == result.to_dict()
    assert (found["format"], found["chance"], found["data"]["images"]) == (1, 1 / 3, 60)
    assert found["cues"]["file"]["balanced_accuracy"] == {"value": 1 / 3, "low": 1 / 3, "high": 1 / 3}
    assert found["cues"]["border"]["balanced_accuracy"]["value"] == 1
    assert (found["cues"]["file"]["flagged"], found["groups"]["site"]["flagged"]) == (False, True)
    assert found["overlap"] == {"val": {"images": 4, "subjects": 3}, "<s>": {"images": 0, "subjects": None}}
    assert [(pair["path"], pair["original_path"]) for pair in found["sets"]["val"]["copies"]] == [
        (f"{n}.png", f"{n}.png") for n in range(4)
    ]
    assert [other["cues"]["border"]["works"] for other in found["sets"].values()] == [True, False]
    assert any("has no column 'patient'" in warning for warning in found["warnings"])


def test_the_text_leads_with_the_finding(result):
    lead = str(result).splitlines()[0]
    assert lead.startswith("The data offers a shortcut: the border, the column site")
    assert "shares 4 images and 3 subjects" in lead
    assert "In the shift <s>, the border" in str(result)


def test_the_page_shows_each_flag_and_keeps_names_as_text(result, open_report):  # noqa: F811
    page = open_report(result.out)
    assert page.locator(".cue h2").all_inner_texts()[:2] == ["The border", "The column site"]
    assert page.locator(".cue").first.locator("img").count() == 6
    assert "site = <i>" in page.inner_text("body")
    assert page.locator("s").count() == 0


def test_the_command_gates_on_rules(cli, sets, tmp_path):
    rules = ["--require", "cues.file.flagged<=0", "--require", "overlap.val.images<=0"]
    done = cli("scan", sets["data"], "--out", tmp_path, "--val", sets["val"], "--group", "site", *rules)
    assert done.returncode == 3
    assert "Passed: cues.file.flagged<=0" in done.stdout
    assert "FAILED: overlap.val.images<=0 (found 4)" in done.stdout
    assert "already holds results" in cli("scan", sets["field"], "--out", tmp_path).stderr


def test_a_cue_that_was_not_tested_passes_no_rule(tmp_path):
    result = skindeep.scan(scenes({"a": 2, "b": 2}), out=tmp_path, require=["cues.border.flagged<=0"])
    assert not result.passed
    assert str(result).startswith("No cue could be tested.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shifts": {"val": [(Image.new("L", (4, 4)), "a")]}}, "cannot be called 'val'"),
        ({"groups": ["sight"]}, "Did you mean 'site'"),
        ({"subject": "patients"}, "Did you mean 'patient'"),
        ({"require": ["cues.boarder.flagged<=0"]}, "Did you mean 'border'"),
        ({"require": ["cues.border.balanced_accuracy<=40"]}, "fractions"),
    ],
)
def test_bad_requests_are_refused_before_any_image_is_read(sets, options, message, monkeypatch):
    monkeypatch.setattr(reading, "view_of", None)
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.scan(sets["data"], **options)


def test_unreadable_files_are_listed(tmp_path):
    data = write_manifest(tmp_path, scenes(SIZES))
    (tmp_path / "7.png").write_bytes(b"cut short")
    found = skindeep.scan(data).to_dict()["data"]
    assert (found["images"], [entry["path"] for entry in found["skipped"]]) == (59, ["7.png"])


def test_only_the_sample_is_decoded_unless_copies_are_sought(monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 40)
    monkeypatch.setattr(sample, "POOL", 100)
    pairs = scenes({"a": 100, "b": 100})
    assert skindeep.scan(pairs, val=pairs[::4]).to_dict()["overlap"]["val"]["images"] == 50
    assert "--limit kept" in " ".join(skindeep.scan(pairs, val=pairs[::4], limit=30).to_dict()["warnings"])
    monkeypatch.setattr(reading, "thumbnail_of", None)
    found = skindeep.scan(pairs).to_dict()
    assert (found["data"]["images"], found["sample"]["images"]) == (200, 40)


def test_resized_and_recompressed_copies_are_found_and_look_alikes_are_not():
    random, pairs = np.random.default_rng(3), scenes({"a": 40, "b": 40}, side=96)
    shifts = {
        "half": [(image.resize((48, 48)), label) for image, label in pairs],
        "larger": [(image.resize((144, 130)), label) for image, label in pairs],
        "jpeg": [(stored(image, quality=50), label) for image, label in pairs],
        "deep": [(np.asarray(image).astype(np.uint16) * 257, label) for image, label in pairs],
        "recolored": [(np.asarray(image)[..., ::-1], label) for image, label in pairs],
        "blended": [(Image.blend(image, pairs[random.integers(40)][0], 0.4), label) for image, label in pairs[40:]],
    }
    found = skindeep.scan(pairs, shifts=shifts).to_dict()["overlap"]
    assert [found[name]["images"] for name in shifts] == [80, 80, 80, 80, 0, 0]


def test_the_lab_leaves_have_a_border_cue_and_the_field_leaves_have_none(real_data):
    lab, field = (
        skindeep.scan(real_data / f"leaves-{name}.parquet").to_dict()["cues"] for name in ("lab-test", "field")
    )
    assert [cues[name]["flagged"] for cues in (lab, field) for name in ("border", "file")] == [
        True,
        False,
        False,
        False,
    ]
