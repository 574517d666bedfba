import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel

from skindeep.cues.features import Category, Quantity
from skindeep.scanning.learner import RIDGE, Accuracy, KernelMap
from skindeep.scanning.sample import ScanSample
from skindeep.scanning.statements import class_effects, measure_statement


def sample_of(classes, subjects=None):
    """Without pictures, so none is a copy."""
    sample = ScanSample(list(map(str, range(classes.max() + 1))), classes, None, [], subjects)
    vars(sample)["_clusters"] = np.arange(len(classes))
    return sample


def test_the_learner_gives_each_class_the_same_weight():
    random, classes = np.random.default_rng(0), np.repeat([2, 5, 7], [600, 300, 100])
    known, asked = random.normal(size=(1000, 4)) + classes[:, None] / 3, random.normal(1.5, 1, (500, 4))
    weights, inputs = (1000 / 3 / np.bincount(classes)[classes])[:, None], np.c_[known, np.ones(1000)]
    gram = inputs.T @ (weights * inputs) + np.diag([0.1] * 4 + [0])
    scores = np.c_[asked, np.ones(500)] @ np.linalg.solve(gram, inputs.T @ (weights * (classes[:, None] == [2, 5, 7])))
    assert (clone(RIDGE).fit(known, classes).predict(asked) == np.array([2, 5, 7])[scores.argmax(1)]).all()


def test_the_map_reproduces_a_gaussian_kernel():
    columns = np.random.default_rng(0).permuted(np.tile(np.arange(80), (5, 1)), axis=1)
    traits, ranks = [Quantity(values, "") for values in columns], columns.T / 80
    mapped = KernelMap(traits)(traits)
    assert mapped @ mapped.T == pytest.approx(rbf_kernel(ranks, gamma=0.5 / ranks.var(0).sum()), abs=1e-3)


def test_balanced_accuracy_agrees_with_scikit_learn_and_widens_with_subjects():
    random, classes = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 40, 20])
    predicted = np.where(random.random(32) < 0.6, classes[::5], 0).repeat(5)
    apart, together = (Accuracy.of(predicted, classes, np.arange(160) // size).balanced for size in (1, 5))
    assert apart.value == together.value == pytest.approx(balanced_accuracy_score(classes, predicted))
    assert together.low < apart.low < apart.value < apart.high < together.high


def test_the_interval_of_a_statement_covers_its_true_effect():
    random, classes = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 20, 100])
    sample, shares = sample_of(classes), np.array([0.7, 0.1, 0.05])
    found = [measure_statement(0, random.random(150) < shares[classes], sample) for _ in range(500)]
    assert 0.93 < np.mean([low <= 0.7 - 2 * 0.075 <= high for _, low, high in found]) < 0.99


def test_chance_flags_none_of_many_small_classes():
    random, classes = np.random.default_rng(0), np.arange(2400) % 300
    sizes = Category(random.geometric(0.15, len(classes)).astype(str), "is {}")
    effects = list(class_effects([sizes], sample_of(classes), 1))
    assert (len(effects), [effect.owner for effect in effects if effect.bearing.flagged]) == (300, [])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 3)), min_size=20, max_size=80))
def test_a_unit_has_one_fold_and_a_tested_class_has_several(rows):
    units, classes = (np.unique(values, return_inverse=True)[1] for values in zip(*rows, strict=True))
    sample = sample_of(classes, units)
    if len(sample.tested):
        assert all(len(set(sample.folds[(sample.folds >= 0) & (units == unit)])) <= 1 for unit in units)
        assert all(len(set(sample.folds[classes == number])) > 1 for number in sample.tested)
