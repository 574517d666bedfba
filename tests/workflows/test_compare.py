import json

import numpy as np
import pytest

import skindeep
from skindeep.measure.statistics import Paired
from tests.measure import known

WORSE = known.matrix() + known.matrix(1)


def audit(weights=None, data=None, **options):
    return skindeep.audit(known.linear(weights), data or known.dataset(), **{"probes": []} | options)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The second audit has the images in another order, and spells its probe otherwise."""
    folder, night = tmp_path_factory.mktemp("audits"), known.dataset(40, seed=1)
    return (
        audit(WORSE, probes=["radial:r=3"], shifts={"night": night}, out=folder / "worse"),
        audit(None, known.dataset()[::-1], probes=["radial:f=1/4"], shifts={"night": night[::-1]}, out=folder / "good"),
    )


def gains(images, labels):
    return (known.answers(images) == labels) * 1.0 - (known.answers(images, WORSE) == labels)


def test_differences_are_last_minus_first_and_paired_by_image(pair):
    found = skindeep.compare(*pair).to_dict()["differences"]
    (pixels, labels), (night, night_labels) = known.arrays(), known.arrays(40, seed=1)
    clean, filtered = gains(pixels / 255, labels), gains(known.low_pass(pixels / 255, 1 / 4), labels)
    for entry, series in (
        (found["clean"]["accuracy"], clean),
        (found["per_class"]["1"]["accuracy"], clean[labels == 1]),
        (found["probes"]["radial:f=1/4"]["accuracy"], filtered),
        (found["probes"]["radial:f=1/4"]["drop"], clean - filtered),
        (found["shifts"]["night"]["accuracy"], gains(night / 255, night_labels)),
    ):
        assert entry["value"] == pytest.approx(series.mean()) and series.any()
        assert [entry["low"], entry["high"]] == pytest.approx(Paired.of(series).interval(np.arange(len(series))))
    assert found["gap"]["value"] == pytest.approx(pair[1].to_dict()["gap"] - pair[0].to_dict()["gap"])


def test_folders_give_what_results_do_and_rules_set_the_status(pair, tmp_path, cli):
    folders, rule = [result.out for result in pair], "differences.shifts.night.accuracy.value>=0"
    assert cli("compare", *folders, "--out", tmp_path / "up", "--require", rule).returncode == 0
    stored = json.loads((tmp_path / "up/compare.json").read_text())
    assert stored == skindeep.compare(iter(pair), require=[rule]).to_dict()
    assert [entry["name"] for entry in stored["audits"]] == ["worse", "good"]
    assert cli("compare", *folders[::-1], "--out", tmp_path / "down", "--require", rule).returncode == 3
    assert (tmp_path / "down/report.html").is_file()
    assert cli("compare", *folders, "--out", tmp_path / "down").returncode == 2


@pytest.mark.parametrize(
    "rule", ["differences.clean.accuracy.low>=-2", "audits.1.clean.balanced_accuracy<=90", "audits.0.data.images>=0"]
)
def test_a_rule_that_cannot_fail_is_refused(pair, rule):
    with pytest.raises(skindeep.InputError, match="can never fail"):
        skindeep.compare(*pair, require=rule)


def test_of_three_audits_each_is_set_against_the_first(pair):
    result = skindeep.compare(pair[0], pair[1], pair[0]).to_dict()
    assert result["differences"]["clean"]["accuracy"]["value"] == 0
    assert result["audits"][1]["differences"] == skindeep.compare(*pair).to_dict()["differences"]


@pytest.mark.parametrize(
    "options",
    [
        {"data": known.dataset(seed=1)},
        {"data": known.dataset()[:-1]},
        {"data": [(image, (label + 1) % 3) for image, label in known.dataset()]},
        {"shifts": {"night": known.dataset(40, seed=2)}},
    ],
    ids=["images", "fewer", "labels", "shift"],
)
def test_audits_of_different_images_are_refused(pair, tmp_path, options):
    with pytest.raises(skindeep.InputError, match="different images or labels"):
        skindeep.compare(pair[0], audit(**options), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_what_only_one_audit_has_gets_a_warning_and_no_difference(pair):
    result = skindeep.compare(pair[0], audit(probes=["radial:r=4"])).to_dict()
    assert [result["differences"][key] for key in ("probes", "shifts", "gap")] == [{}, {}, None]
    assert "radial:r=3, night" in result["warnings"][0] and "radial:r=4" in result["warnings"][1]


def test_a_sampled_probe_takes_the_same_images_for_both_models():
    first, last = audit(WORSE, probes=["sweep:images=30"]), audit(probes=["sweep:images=30"])
    before, after = (result.to_dict()["probes"]["sweep:images=30"]["cutoffs"]["0.5"] for result in (first, last))
    found = skindeep.compare(first, last).to_dict()["differences"]["probes"]["sweep:images=30"]["cutoffs"]["0.5"]
    assert found["accuracy"]["value"] == pytest.approx(after["accuracy"] - before["accuracy"])
    assert found["accuracy"]["value"] > 0


def test_one_audit_or_a_folder_that_is_none_is_refused(pair, tmp_path):
    with pytest.raises(skindeep.InputError, match="at least two"):
        skindeep.compare(pair[0])
    with pytest.raises(skindeep.InputError, match="not a finished audit folder"):
        skindeep.compare(pair[0], tmp_path)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_the_best_on_the_shifts_leads_whatever_the_order(tmp_path, order):
    near = known.matrix() + 0.05 * known.matrix(1)
    models = {"good": known.matrix(), "near": near, "worse": WORSE}
    pixels, labels = known.arrays(200, seed=1)
    recalls = {
        name: np.mean([(known.answers(pixels / 255, weights) == labels)[labels == label].mean() for label in range(3)])
        for name, weights in models.items()
    }
    audits = [
        audit(weights, shifts={"night": known.dataset(200, seed=1)}, out=tmp_path / name)
        for name, weights in models.items()
    ]
    result = skindeep.compare(*(audits[place] for place in order), out=tmp_path / "out")
    ranking = result.to_dict()["ranking"]["audits"]
    best, close, last = ranked = sorted(recalls, key=recalls.get, reverse=True)
    assert [one["name"] for one in ranking] == ranked and last == "worse"
    assert [one["clearly_behind"] for one in ranking] == [False, False, True]
    assert [one["score"] for one in ranking] == pytest.approx([recalls[name] for name in ranked])
    assert ranking[2]["behind"]["value"] == pytest.approx(recalls[best] - recalls[last])
    for text in (str(result), (result.out / "report.html").read_text()):
        assert f"{best} is the best on the shift night" in text and f"{close} is not clearly behind it" in text
