import json
import re
import shlex

import numpy as np
import pytest
from PIL import Image, ImageOps

import skindeep
from skindeep.scanning import sample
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
        "data": write_manifest(root / "train", train, patient=range(100, 160), site=sites),
        "val": write_manifest(root / "val", copies + scenes(SIZES, framed, 1), patient=range(157, 221)),
        "field": write_manifest(root / "field", scenes(SIZES, seed=2, side=40)),
    }


@pytest.fixture(scope="module")
def result(sets, tmp_path_factory):
    options = {"val": sets["val"], "shifts": {"<s>": sets["field"]}, "groups": ["site"], "subject": "patient"}
    return skindeep.scan(sets["data"], out=tmp_path_factory.mktemp("out"), **options)


def test_the_file_holds_the_figures(result):
    found = json.loads((result.out / "scan.json").read_text())
    assert found == result.to_dict()
    assert (found["format"], found["chance"], found["data"]["images"]) == (2, 1 / 3, 60)
    assert found["cues"]["file"]["balanced_accuracy"] == {"value": 1 / 3, "low": 1 / 3, "high": 1 / 3}
    assert found["cues"]["border"]["balanced_accuracy"]["value"] == 1
    assert (found["cues"]["file"]["flagged"], found["groups"]["site"]["flagged"]) == (False, True)
    assert [(shared["images"], shared["subjects"]) for shared in found["overlap"].values()] == [(4, 3), (0, None)]
    assert [(pair["row"], pair["original_row"]) for pair in found["sets"]["val"]["copies"]] == [
        (n, n) for n in range(4)
    ]
    assert [other["cues"]["border"]["works"] for other in found["sets"].values()] == [True, False]
    assert any("has no column 'patient'" in warning for warning in found["warnings"])


def test_the_text_leads_with_the_finding(result):
    lead = str(result).splitlines()[0]
    assert lead.startswith("The data offers a shortcut: the border, the column site")
    assert "shares 3 subjects" in lead and "look-alikes of the data: 4 images" in str(result)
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
    monkeypatch.setattr(sample, "view_of", None)
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.scan(sets["data"], **options)


def test_unreadable_files_are_listed(tmp_path):
    data = write_manifest(tmp_path, scenes(SIZES))
    (tmp_path / "7.png").write_bytes(b"cut short")
    found = skindeep.scan(data).to_dict()["data"]
    assert (found["images"], [entry["path"] for entry in found["skipped"]]) == (59, ["7.png"])


@pytest.mark.parametrize(("limit", "counts"), [(None, (200, 100)), (12, (12, 12))])
def test_copies_are_sought_in_whole_sets_whatever_the_sample(limit, counts, monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 100)
    pairs = scenes({"a": 100, "b": 97})
    found = skindeep.scan(pairs + pairs[1:4], val=pairs[::4], limit=limit).to_dict()
    assert (found["overlap"]["val"]["images"], found["data"]["duplicates"]["images"]) == (50, 3)
    assert (found["data"]["images"], found["sample"]["images"]) == counts


def test_copies_within_a_set_and_those_whose_labels_disagree_are_told_apart(tmp_path, open_report):  # noqa: F811
    pairs = scenes({"a": 20, "b": 20})
    again = [pairs[0], pairs[0], (pairs[1][0].resize((48, 48)), "a"), (pairs[2][0], "b")]
    data = write_manifest(tmp_path / "my $(data)", pairs + again, **{"the site": [1, 2] * 22})
    val, rules = [pairs[5], (pairs[6][0], "B")], ["data.duplicates.conflicts<=0", "overlap.val.conflicts<=1"]
    result = skindeep.scan(data, val=val, groups=["the site"], out=tmp_path / "out", require=rules)
    found = result.to_dict()
    assert [(rule["value"], rule["passed"]) for rule in found["rules"]] == [(2, False), (1, True)]
    clusters = [[image["row"] for image in cluster] for cluster in found["data"]["duplicates"]["clusters"]]
    assert (clusters, found["data"]["duplicates"]["images"]) == ([[2, 43], [0, 40, 41], [1, 42]], 4)
    assert [(copy["original_row"], copy["conflict"]) for copy in found["sets"]["val"]["copies"]] == [(6, 1), (5, 0)]
    assert "its 44 images may be 40 pictures" in str(result)
    (command,) = (line for line in str(result).splitlines() if "skindeep split" in line)
    assert shlex.split(command) == ["skindeep", "split", data, "--out", "split", "--group", "the site"]
    page = open_report(result.out)
    assert page.get_by_text("Labels disagree").count() == 2
    assert page.inner_text("#split") == "skindeep split list.csv --out split --group 'the site'"


def test_ids_and_absolute_paths_stay_out_of_the_page_and_the_summary(tmp_path):
    pairs = scenes({"a": 12, "b": 12})
    for name in ("train", "val"):
        lines = ["path,label,patient"]
        (tmp_path / name).mkdir()
        for row, (image, label) in enumerate([*pairs, pairs[0], pairs[1]]):
            image.save(tmp_path / name / f"MRN{9000 + row}_{name}.png")
            lines.append(f"{tmp_path / name}/MRN{9000 + row}_{name}.png,{label},MRN{9000 + row}")
        (tmp_path / name / "list.csv").write_text("\n".join(lines))
    (tmp_path / "train/MRN9025_train.png").write_bytes(b"cut short")
    (tmp_path / "val/bare.csv").write_text("\n".join(line.rpartition(",")[0] for line in lines))
    others = {"val": tmp_path / "val/list.csv", "shifts": {"bare": tmp_path / "val/bare.csv"}}
    result = skindeep.scan(
        tmp_path / "train/list.csv", subject="patient", groups=["patient"], out=tmp_path / "out", **others
    )
    page, summary = ((result.out / name).read_text() for name in ("report.html", "scan.json"))
    assert not re.search(f"MRN9|{re.escape(str(tmp_path))}", page + summary)
    assert "subjects.json" in page
    ids = json.loads((result.out / "subjects.json").read_text())
    shared = [ids["subjects"][str(number)] for number in result.to_dict()["sets"]["val"]["shared_subjects"]]
    assert shared == ids["shared"]["val"] == [f"MRN{9000 + row}" for row in range(26)]


GATE = [f"cues.{name}.flagged<=0" for name in ("file", "border", "color", "spectrum")]


@pytest.mark.parametrize("classes", [2, 10])
def test_an_honest_set_of_a_few_hundred_images_passes_and_a_few_of_them_do_not(classes):
    def varied(image, _, random):
        return stored(image.resize(random.choice([24, 32], 2).tolist()), quality=int(random.choice([60, 75, 90])))

    pairs = scenes({f"c{number}": 300 // classes for number in range(classes)}, varied)
    assert skindeep.scan(pairs, require=GATE).passed
    rule = skindeep.scan(pairs, require=GATE, limit=10).to_dict()["rules"][0]
    assert (rule["value"], rule["passed"]) == (None, False)
    assert rule["needs"]


def test_no_class_drops_out_of_a_gate(tmp_path):
    pairs = scenes({"a": 100, "b": 100, "rare": 8}, lambda image, label, _: image.resize((30 + (label == "rare"), 30)))
    assert skindeep.scan(pairs, limit=30).to_dict()["cues"]["file"]["flagged_classes"] == ["rare"]
    data = write_manifest(tmp_path, pairs)
    for row in range(200, 208):
        (tmp_path / f"{row}.png").write_bytes(b"")
    for too_little in (data, pairs[:202]):
        found = skindeep.scan(too_little, require=GATE).to_dict()
        assert found["sample"]["untested_classes"] == ["rare"]
        assert all(rule["value"] is None and "rare" in rule["needs"] for rule in found["rules"])


def test_an_undecided_cue_gets_more_images(monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 12)
    monkeypatch.setattr(sample, "PER_CLASS", 6)
    pairs = scenes({"a": 400, "b": 400})
    assert not skindeep.scan(pairs, require=GATE, limit=12).passed
    result = skindeep.scan(pairs, require=GATE)
    assert result.passed
    assert 12 < result.to_dict()["sample"]["images"] < 800


def test_a_kept_cue_is_measured_and_is_no_finding(cli, sets, tmp_path):
    done = cli(
        "scan", sets["data"], "--out", tmp_path, "--keep", "border,color", "--keep", "texture", "--device", "cpu"
    )
    cues = json.loads((tmp_path / "scan.json").read_text())["cues"]
    assert [name for name, cue in cues.items() if cue["kept"]] == ["border", "color", "spectrum"]
    assert cues["border"]["balanced_accuracy"]["value"] == 1 and cues["border"]["advice"] is None
    assert "offers a shortcut" not in done.stdout and "flagged, kept" in done.stdout


def test_a_new_split_is_advised_for_copies_in_the_validation_set_and_not_for_those_in_a_shift():
    pairs = scenes({"a": 12, "b": 12})
    others = [pairs[0], (pairs[1][0].resize((48, 48)), "a"), *scenes({"a": 4, "b": 4}, seed=1)]
    leaking, shifted = skindeep.scan(pairs, val=others), skindeep.scan(pairs, shifts={"new": others})
    assert "skindeep.split" in str(leaking) and "split" not in str(shifted)
    assert "Take what is shared out of the shift new" in str(shifted)
    assert [leaking.to_dict()["overlap"]["val"][key] for key in ("images", "equal")] == [2, 1]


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
