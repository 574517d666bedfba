import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel

from skindeep.cues.traits import Quantity, encode
from skindeep.scanning.folds import deal_folds
from skindeep.scanning.learner import KernelMap, discriminate
from skindeep.scanning.marks import chance_of_at_least
from skindeep.scanning.scores import score


@given(st.lists(st.integers(0, 60), min_size=4, max_size=4))
def test_the_tail_bounds_fishers_test_closely(cells):
    hits, own, marked, total = cells[0], cells[0] + cells[1], cells[0] + cells[2], sum(cells) + 1
    exact = hypergeom.sf(hits - 1, total, marked, own)
    bound = chance_of_at_least(np.array(hits), np.array(own), np.array(marked), total)
    assert exact * 0.999 <= bound <= (1.2 * exact if exact < 0.001 else 1)


def test_discriminants_agree_with_scikit_learn():
    random, classes = np.random.default_rng(0), np.repeat([2, 5, 7], [600, 300, 100])
    known, asked = random.normal(size=(1000, 4)) + classes[:, None] / 3, random.normal(1.5, 1, (500, 4))
    reference = LinearDiscriminantAnalysis("lsqr", priors=[1 / 3] * 3).fit(known, classes).predict(asked)
    assert (discriminate(known, classes, asked) == reference).mean() > 0.99


def test_the_map_reproduces_a_gaussian_kernel():
    traits = [Quantity(values, "") for values in np.random.default_rng(0).integers(50, size=(5, 80))]
    features, mapped = encode(traits, traits), KernelMap(traits)(traits)
    assert mapped @ mapped.T == pytest.approx(rbf_kernel(features, gamma=0.5 / features.var(0).sum()), abs=1e-3)


def test_balanced_accuracy_agrees_with_scikit_learn_and_widens_with_subjects():
    random, classes = np.random.default_rng(0), np.repeat([0, 1, 2], [100, 40, 20])
    predicted = np.where(random.random(32) < 0.6, classes[::5], 0).repeat(5)
    apart, together = (score(predicted, classes, np.arange(160) // size).estimate for size in (1, 5))
    assert apart.value == together.value == pytest.approx(balanced_accuracy_score(classes, predicted))
    assert together.low < apart.low < apart.value < apart.high < together.high


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 3)), min_size=1, max_size=80))
def test_a_unit_has_one_fold_and_a_tested_class_has_several(rows):
    units, classes = (np.unique(values, return_inverse=True)[1] for values in zip(*rows, strict=True))
    folds = deal_folds(units, classes)
    tested = folds >= 0
    assert all(len(set(folds[tested & (units == unit)])) <= 1 for unit in units)
    assert all(len(set(folds[classes == number])) > 1 for number in classes[tested])
