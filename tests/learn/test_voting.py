import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import cohen_kappa_score
from sklearn.neighbors import NearestNeighbors
from torch.nn.functional import one_hot

from skindeep.learn.voting import Voter, _nearest, agreement, centered, learning_curve, ridge, vote

TRUTH = torch.arange(120) % 3
TARGETS = one_hot(TRUTH).float()


def clusters(seed, classes=TRUTH, noise=0.3):
    """The same three centers at home and at the site."""
    centers = torch.randn(3, 16, generator=torch.Generator().manual_seed(0))
    return centers[classes] + noise * torch.randn(len(classes), 16, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("width", [16, 200_000])  # a system of the second size would take 160 GB
def test_ridge_leaves_each_row_out_as_a_refit_would(width):
    features, weights = clusters(1, noise=2)[:20], torch.linspace(0.5, 3, 20)
    features = features.repeat(1, width // 16) * (16 / width) ** 0.5
    refit = Ridge(fit_intercept=False).fit(features[1:], TARGETS[1:20] - 1 / 3, weights[1:])
    np.testing.assert_allclose(ridge(features, TARGETS[:20], weights)[1][0], refit.predict(features[:1])[0], atol=1e-3)


def test_neighbors_are_scikit_learns():
    features = clusters(1, noise=2)
    expected = NearestNeighbors(n_neighbors=8, metric="cosine").fit(centered(features)).kneighbors()[1]
    assert _nearest(features, 8).tolist() == expected.tolist()


def test_agreement_is_cohens_kappa():
    answers, others = torch.tensor([0, 0, 0, 1, 1, 2, 0, 1]), torch.tensor([1, 2, 0, 4, 5, 3, 7, 6])
    assert agreement(answers, others[:, None]) == pytest.approx(cohen_kappa_score(answers, answers[others]))


@pytest.mark.parametrize("seed", range(3))
def test_a_teacher_that_is_sure_at_home_and_blind_at_the_site_loses_the_vote(seed):
    noise = torch.randn(120, 16, generator=torch.Generator().manual_seed(seed + 10))
    voters = {"model": Voter.centered(clusters(1), clusters(2) + 5), "teacher": Voter.centered(clusters(3), noise)}
    found = vote(voters, TARGETS, TARGETS[:0])
    assert found.shares["model"] > 0.95 and torch.equal(found.probabilities.argmax(1), TRUTH)


def test_where_one_class_fills_the_site_centering_loses_the_vote():
    classes, home = torch.tensor([0] * 110 + [1] * 10), clusters(1)
    site = clusters(2, classes)
    found = vote({"centered": Voter.centered(home, site), "plain": Voter.as_it_is(home, site)}, TARGETS, TARGETS[:0])
    assert torch.equal(found.probabilities.argmax(1), classes)


def test_labels_correct_a_site_whose_classes_traded_looks_and_the_curve_shows_it():
    voters = {"model": Voter.centered(clusters(1)[:30], clusters(2, (TRUTH + 1) % 3))}
    found = vote(voters, TARGETS[:30], TARGETS[:27])
    assert torch.equal(found.probabilities.argmax(1), TRUTH)
    curve = learning_curve(voters, found, TARGETS[:30], TARGETS[:27])
    assert list(curve) == [0, 2, 4, 8] and curve[0] == 0 and curve[8] > 0.9
