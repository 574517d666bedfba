"""--group and --subject, and the intervals behind them."""

import numpy as np
import pytest
from scipy import stats

import skindeep
from benchmarks.research.intervals.coverage import coverage
from skindeep.measure.statistics import Paired, Share
from tests.measure import known

PIXELS, LABELS = known.arrays(200)
RIGHT = known.answers(PIXELS / 255) == LABELS
# Every tenth label is wrong, so Lima has all the errors but the first, which is Oulu's only image.
SITES = np.array(["Oulu", *("Lima" if row % 5 == 0 else "Oslo" for row in range(1, 200))])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("groups") / "a.npz"
    columns = {"site": SITES, "plant": np.arange(200) % 20}
    np.savez(path, images=PIXELS.transpose(0, 2, 3, 1), labels=LABELS, classes=known.CLASSES, **columns)
    return f"{path}#label=labels"


def audit(data, weights=None, **options):
    return skindeep.audit(known.linear(weights), data, probes=[], **options)


def test_each_value_has_its_accuracy_and_the_worst_pair_may_be_a_tiny_one(data, tmp_path):
    result = audit(data, groups="site", out=tmp_path, require="groups.site.worst.value>=0.9", shifts={"again": data})
    found = result.to_dict()["groups"]["site"]
    for site, entry in found["values"].items():
        assert entry["accuracy"]["value"] == pytest.approx(RIGHT[site == SITES].mean())
        assert entry["too_small"] == (site == "Oulu")
    label = known.CLASSES[LABELS[0]]
    assert (found["worst"]["value_name"], found["worst"]["label"], found["worst"]["images"]) == ("Oulu", label, 1)
    assert found["worst"]["value"] == 0 and not result.passed
    assert result.to_dict()["shifts"]["again"]["groups"]["site"] == found
    for text in (str(result), (tmp_path / "report.html").read_text()):
        assert f"Oulu with {label}: 0.0% of only 1 image" in text


def test_comparisons_take_groups_and_subjects_from_the_folders(data, tmp_path):
    options = {"groups": ["site"], "subject": "plant"}
    first = audit(data, known.matrix() + known.matrix(1), out=tmp_path / "a", **options)
    last = audit(data, out=tmp_path / "b", **options)
    found = skindeep.compare(first.out, last.out).to_dict()["differences"]
    assert found == skindeep.compare(first, last).to_dict()["differences"]
    before, after = (result.to_dict()["groups"]["site"]["worst"]["value"] for result in (first, last))
    assert found["groups"]["site"]["worst"]["value"] == pytest.approx(after - before)
    lone = skindeep.compare(first, audit(data)).to_dict()
    assert lone["differences"]["groups"] == {} and "the group site" in lone["warnings"][-1]
    assert lone["differences"]["clean"] == found["clean"]


def test_subjects_widen_the_intervals_and_change_no_figure(data):
    by_image, by_plant = (audit(data, subject=subject).to_dict() for subject in (None, "plant"))
    assert by_plant["data"]["subjects"] == 20 and by_plant["clean"]["accuracy"] == by_image["clean"]["accuracy"]
    # Two of the twenty plants have all the errors.
    assert by_plant["clean"]["interval"] == pytest.approx(tuple(stats.binomtest(18, 20).proportion_ci(method="wilson")))
    assert by_plant["clean"]["auroc"]["low"] < by_image["clean"]["auroc"]["low"] - 0.02


@pytest.mark.parametrize("options", [{"groups": ["sight"]}, {"subject": "plants"}])
def test_a_misspelled_column_is_refused(data, options):
    with pytest.raises(skindeep.InputError, match="Did you mean"):
        audit(data, **options)


@pytest.mark.parametrize("kind", [Share, Paired])
def test_the_closed_form_is_a_bootstrap_over_subjects(kind):
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(400), random.integers(1, 12, 400))
    series = (random.normal(size=400)[subjects] + random.normal(size=len(subjects)) > -1) * 1.0
    totals, sizes = np.bincount(subjects, series), np.bincount(subjects)
    drawn = random.integers(400, size=(4000, 400))
    expected = np.quantile(totals[drawn].sum(1) / sizes[drawn].sum(1), [0.025, 0.975])
    assert kind.of(series).estimate(subjects).interval == pytest.approx(expected, abs=0.003)


def test_where_all_are_right_subjects_count_and_not_images():
    low = Share.of(np.ones(100)).estimate(np.arange(100) // 10).low
    assert low == pytest.approx(stats.binomtest(10, 10).proportion_ci(method="wilson").low)


def test_with_ten_near_copies_of_each_subject_only_its_intervals_cover_the_truth():
    found = coverage(trials=400)
    for name in ("accuracy", "balanced accuracy", "AUROC", "difference of accuracies"):
        by_subject, by_image = found[name]
        assert 0.92 <= by_subject <= 0.98 and by_image < 0.65, name
