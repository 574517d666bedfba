"""What an audit's figures cover: every class and cell, no training image, and nothing private."""

import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

import skindeep
from tests.measure import known

PIXELS, LABELS = known.arrays(120)
RIGHT = known.answers(PIXELS / 255) == LABELS
NAMES = np.array(known.CLASSES)[LABELS]
ALL = np.arange(120)


def audit(model, data, **options):
    return skindeep.audit(model, data, **{"probes": [], "classes": known.CLASSES} | options)


def stored(path, rows=ALL, **columns):
    np.savez(path, images=PIXELS[rows].transpose(0, 2, 3, 1), labels=NAMES[rows], **columns)
    return f"{path}#label=labels"


def manifest(folder, files, unreadable=(), **columns):
    for row, file in enumerate(files):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PIXELS[row].transpose(1, 2, 0)).save(folder / file)
    for row in unreadable:
        (folder / files[row]).write_bytes(b"")
    table = {"path": files, "label": NAMES} | columns
    lines = [table, *zip(*table.values(), strict=True)]
    (folder / "a.csv").write_text("\n".join(",".join(line) for line in lines))
    return folder / "a.csv"


def needs(result):
    return [rule.get("needs", "") for rule in result.to_dict()["rules"] if not rule["passed"]]


def test_an_unreadable_class_fails_every_figure_over_the_classes(tmp_path):
    labels = np.where(ALL < 5, "eel", np.where(LABELS == 0, "cat", "dog"))
    data = manifest(tmp_path, [f"{row}.png" for row in ALL], range(5), label=labels)
    paths = [
        "clean.balanced_accuracy.low",
        "clean.auroc",
        "probes.noise.balanced_accuracy",
        "shifts.b.balanced_accuracy",
    ]
    rules = [f"{path}>=0.01" for path in (*paths, "per_class.eel.recall", "per_class.cat.precision")]
    result = audit(known.linear(), data, probes=["noise"], shifts={"b": data}, require=rules, out=tmp_path / "out")
    assert len(needs(result)) == len(rules) and all("No image of the class eel" in text for text in needs(result))
    for text in (str(result), (result.out / "report.html").read_text()):
        assert "for want of evidence. No image of the class eel" in text
    compared = skindeep.compare(result.out, result.out, require="differences.clean.balanced_accuracy>=0")
    assert "the class eel" in needs(compared)[0]


def test_no_cue_is_clear_while_a_class_is_absent():
    """The model reads the middle alone, and the readable images clear it."""
    weights, labels, random = np.zeros((3, *known.SHAPE)), np.arange(300) % 2, np.random.default_rng(0)
    weights[1, 0, 5:7, 5:7], weights[1, 1, 5:7, 5:7] = 1, -1
    pixels = (random.integers(240, size=(300, 1, 1, 1)) + random.integers(9, size=(300, 12, 12, 3))).astype(np.uint8)
    pixels[:, 3:9, 3:9] = np.array([[0, 200, 0], [200, 0, 0]])[labels, None, None]
    model, data = known.linear(weights.reshape(3, -1)), list(zip(pixels, labels.tolist(), strict=True))
    for lost, status in (([], "clear"), ([(b"", 2)] * 3, "undecided")):
        result = audit(model, data + lost, probes=["reliance"], require="reliance.border.flagged<=0")
        border = result.to_dict()["reliance"]["border"]
        assert (border["status"], result.passed) == (status, not lost), border["needs"]


def test_a_class_or_a_cell_outside_the_limit_is_not_passed_over(tmp_path):
    data = stored(tmp_path / "a.npz", site=np.where(ALL == 0, "B", "A"))
    rules = ["clean.balanced_accuracy>=0.01", "groups.site.worst>=0.01"]
    assert [bool(text) for text in needs(audit(known.linear(), data, limit=2, groups=["site"], require=rules))] == [
        True
    ] * 2
    found = audit(known.linear(), data, limit=30, groups=["site"]).to_dict()["groups"]["site"]["worst"]
    assert (found["value_name"], found["value"]) == ("B", 0)


def test_an_unreadable_cell_leaves_no_worst_group(tmp_path):
    data = manifest(tmp_path, [f"{row}.png" for row in ALL], [7], site=np.where(ALL == 7, "B", "A"))
    rules = ["groups.site.worst>=0.1", "groups.site.values.B.accuracy>=0.1", "clean.balanced_accuracy>=0.1"]
    result = audit(known.linear(), data, groups=["site"], require=rules, out=tmp_path / "out")
    assert [f"the class {NAMES[7]} where site is B" in text for text in needs(result)] == [True, True]


def test_one_class_or_a_sample_without_a_class_has_no_balanced_accuracy(tmp_path):
    alone = audit(known.linear(), stored(tmp_path / "a.npz", ALL[LABELS == 0]), require="clean.balanced_accuracy>=0.1")
    assert "all of one class" in needs(alone)[0]
    rule = "probes.sweep:images=2.cutoffs.0.5.balanced_accuracy>=0.01"
    assert "Raise" in needs(audit(known.linear(), known.dataset(), probes=["sweep:images=2"], require=rule))[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has seen the first 60 images, and has hardly moved."""
    folder = tmp_path_factory.mktemp("run")
    options = {"method": "erm", "steps": 1, "lr": 1e-9, "classes": known.CLASSES, "size": 12}
    return skindeep.train(known.linear(), stored(folder / "a.npz", ALL[:60]), out=folder / "run", **options).model


def test_training_images_are_left_out_and_counted(run, tmp_path):
    shifts = {"web": stored(tmp_path / "b.npz", ALL[40:91])}
    result = audit(run, stored(tmp_path / "a.npz", ALL[5:]), shifts=shifts, require="clean.accuracy>=0.5")
    content = result.to_dict()
    assert [(own["left_out"], own["images"]) for own in (content["data"], content["shifts"]["web"])] == [
        (55, 60),
        (20, 31),
    ]
    assert content["shifts"]["web"]["accuracy"] == pytest.approx(RIGHT[60:91].mean())
    assert result.passed and "Left out of the shift web: 20 images" in str(result)


def test_a_class_that_is_all_training_images_is_absent(run, tmp_path):
    data = stored(tmp_path / "a.npz", ALL[(ALL < 60) | (NAMES != "dog")])
    assert "the class dog" in needs(audit(run, data, require="clean.balanced_accuracy>=0.1"))[0]


def test_where_none_is_left_the_figure_is_marked_and_proves_nothing(run, tmp_path):
    seen, new = stored(tmp_path / "a.npz", ALL[:60]), stored(tmp_path / "b.npz", ALL[60:])
    rules = ["clean.accuracy>=0.5", "shifts.old.accuracy>=0.5", "shifts.new.accuracy>=0.5"]
    result = audit(run, seen, shifts={"old": seen, "new": new}, require=rules)
    assert [rule["passed"] for rule in result.to_dict()["rules"]] == [False, False, True]
    assert result.to_dict()["clean"]["accuracy"] == pytest.approx(0.9)
    assert str(result).startswith("These images were all seen in training")
    compared = skindeep.compare(result, result, require=[f"differences.{rule[:-3]}0" for rule in rules])
    assert [rule["passed"] for rule in compared.to_dict()["rules"]] == [False, False, True]


def test_a_comparison_counts_the_images_that_neither_model_has_seen(run, tmp_path):
    data, worse = stored(tmp_path / "a.npz"), known.matrix() + known.matrix(1)
    found = skindeep.compare(audit(known.linear(worse), data), audit(run, data)).to_dict()
    gains = RIGHT * 1.0 - (known.answers(PIXELS / 255, worse) == LABELS)
    assert found["differences"]["clean"]["accuracy"]["value"] == pytest.approx(gains[60:].mean())
    assert "only the 60 images" in found["warnings"][-1]


def test_only_one_file_holds_ids_and_none_holds_the_machines_paths(tmp_path):
    ids = [f"MRN{9000 + row // 2}" for row in ALL]
    data = manifest(tmp_path, [f"{ids[row].lower()}/{row}.png" for row in ALL], [0, 1], patient=ids)
    options = {"probes": ["noise"], "subject": "patient", "groups": ["patient"], "shifts": {"again": data}}
    result = audit(known.linear(), data, out=tmp_path / "out/audit", **options)
    skindeep.compare(result.out, result.out, out=tmp_path / "out/compare")
    table = pq.read_table(result.out / "predictions.parquet")
    texts = {path.name: path.read_text() for path in tmp_path.glob("out/*/[!.]*") if path.suffix in (".json", ".html")}
    key = json.loads(texts.pop("subjects.json"))
    for text in (*texts.values(), (result.out / "report.html").read_text(), str(table.to_pydict())):
        assert "mrn90" not in text.lower() and str(tmp_path.parent) not in text
    assert "subjects.json" in (result.out / "report.html").read_text()
    first = table.to_pylist()[0]
    assert (key["subjects"][str(first["subject"])], key["files"][first["path"]]) == ("MRN9001", "mrn9001/2.png")


@pytest.mark.parametrize("scale", [1e3, 1e8])
def test_auroc_follows_the_order_of_the_logits_however_large(scale, tmp_path):
    weights, truth = known.matrix()[0], LABELS == 0
    layer = torch.nn.Linear(len(weights), 2)
    layer.weight.data = torch.tensor(np.stack([0 * weights, scale * weights]), dtype=torch.float32)
    layer.bias.data = torch.tensor([0, 50 * scale])
    data = list(zip(torch.from_numpy(PIXELS), truth.astype(int).tolist(), strict=True))
    result = skindeep.audit(torch.nn.Sequential(torch.nn.Flatten(), layer), data, probes=[], out=tmp_path)
    expected = roc_auc_score(truth, PIXELS.reshape(120, -1) @ weights)
    assert result.to_dict()["clean"]["auroc"]["value"] == pytest.approx(expected) and expected > 0.7
    assert skindeep.compare(tmp_path, result).to_dict()["differences"]["clean"]["auroc"]["value"] == 0


def test_where_the_site_gives_a_class_away_the_worst_group_is_unknown(tmp_path):
    rule = "groups.site.worst>=0.01"
    apart = stored(tmp_path / "a.npz", site=np.where(NAMES == "dog", np.array(["C", "D"])[ALL % 2], "A"))
    result = audit(known.linear(), apart, groups=["site"], require=rule)
    assert result.to_dict()["groups"]["site"]["worst"]["value"] is None
    assert "the class dog where site is A" in needs(result)[0] and "the class cat where site is C" in needs(result)[0]
    shared = stored(tmp_path / "b.npz", site=np.where((NAMES == "dog") & (ALL % 2 == 0), "C", "A"))
    assert audit(known.linear(), shared, groups=["site"], require=rule).passed
