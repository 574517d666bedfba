import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skindeep.measure.probes.filter import gap
from skindeep.measure.statistics import Mean, Paired, Share

counts = st.integers(0, 300)


def by_image(statistic, images):
    found = statistic.estimate(np.arange(images))
    return found.value, found.interval


def proportion(series):
    return by_image(Share.of(series), len(series))


def paired(series):
    return by_image(Paired.of(series), len(series))


@given(counts, counts.filter(bool), st.booleans())
def test_a_proportion_has_scipys_wilson_interval(some, others, flip):
    right, wrong = (some, others) if flip else (others, some)
    value, interval = proportion(np.repeat([1, 0, np.nan], [right, wrong, 3]))
    assert value == pytest.approx(right / (right + wrong))
    assert interval == pytest.approx(tuple(stats.binomtest(right, right + wrong).proportion_ci(method="wilson")))


@given(counts, counts, counts.filter(bool))
def test_a_paired_interval_is_walds_after_adding_half_to_each_cell(lost, gained, same):
    total = lost + gained + same + 2
    p, q = (lost + 0.5) / total, (gained + 0.5) / total
    expected = stats.norm.interval(0.95, p - q, np.sqrt((p + q - (p - q) ** 2) / total))
    value, interval = paired(np.repeat([1, -1, 0, np.nan], [lost, gained, same, 3]))
    assert value == pytest.approx((lost - gained) / (total - 2))
    assert interval == pytest.approx(np.clip(expected, -1, 1)) and interval[0] <= value <= interval[1]


def test_with_many_images_it_is_the_paired_t_interval():
    first, last = np.random.default_rng(0).integers(-1, 2, (2, 20_000)).astype(float)
    expected = stats.ttest_rel(last, first).confidence_interval()
    assert paired(last - first)[1] == pytest.approx(tuple(expected), abs=1e-5)


@pytest.mark.parametrize(("images", "lost", "gained"), [(30, 0.1, 0.02), (100, 0.3, 0.2), (1000, 0.01, 0.005)])
def test_a_paired_interval_covers_the_truth_19_times_in_20(images, lost, gained):
    trials = np.random.default_rng(0).choice([1.0, -1.0, 0.0], (1000, images), p=[lost, gained, 1 - lost - gained])
    low, high = np.array([paired(trial)[1] for trial in trials]).T
    assert 0.935 <= np.mean((low <= lost - gained) & (lost - gained <= high)) <= 0.99


@pytest.mark.parametrize("estimate", [proportion, paired])
def test_no_images_give_no_figure(estimate):
    assert estimate(np.full(3, np.nan)) == (None, None)


def test_the_gap_is_the_highest_minus_the_lowest_accuracy():
    assert gap(np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]])).value == 0.75


def test_a_difference_of_gaps_has_scipys_bootstrap_interval():
    random = np.random.default_rng(0)
    right = (random.random(400) + random.normal(0, 0.1, (6, 400)) < np.c_[[0.9, 0.6, 0.8, 0.9, 0.8, 0.85]]) * 1.0

    def statistic(rows):
        accuracies = right[:, rows].mean(1)
        return np.ptp(accuracies[3:]) - np.ptp(accuracies[:3])

    expected = stats.bootstrap([np.arange(400)], statistic, n_resamples=3000, method="percentile", random_state=random)
    value, interval = by_image(gap(right[3:]).minus(gap(right[:3])), 400)
    assert value == pytest.approx(statistic(np.arange(400)))
    assert interval == pytest.approx(tuple(expected.confidence_interval), abs=0.006)


def test_a_mean_of_any_numbers_has_the_t_interval():
    series = np.random.default_rng(0).normal(5, 2, 30)
    assert by_image(Mean.of(series), 30)[1] == pytest.approx(tuple(stats.ttest_1samp(series, 0).confidence_interval()))
