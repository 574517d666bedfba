"""Guessing the classes of a site's images, by a vote among linear heads. Each gets the say that it earns there.

A head earns it where images that look alike get the same answer from it. That needs no labels. A head that only
follows its own features is caught out by the neighbors in the other model's.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

_NEIGHBORS, _ROUNDS, _ROWS_AT_ONCE = 8, 2, 1024
_SHARPNESS = 2.0  # the spread of the scores; a head's own confidence means little after a shift
_DECISIVENESS = 6  # a head that agrees a tenth less gets half the say
SITE_LABEL_WEIGHT = 3  # against an image from home


class Voter(NamedTuple):
    """Features of the images from home and from the site, as directions."""

    home: Tensor
    site: Tensor

    @classmethod
    def as_it_is(cls, home: Tensor, site: Tensor) -> "Voter":
        return cls(centered(home), normalize(site - home.mean(0)))

    @classmethod
    def centered(cls, home: Tensor, site: Tensor) -> "Voter":
        """That removes what all images of one place share, and misleads if one class fills the site."""
        return cls(centered(home), centered(site))

    def scores(self, home_targets: Tensor, rows: Tensor, targets: Tensor) -> Tensor:
        """For all of the site's images, by a head that learns from home and from those `rows` of the site."""
        weights = torch.cat([_even(home_targets), torch.full((len(rows),), SITE_LABEL_WEIGHT)])
        features, known = torch.cat([self.home, self.site[rows]]), torch.cat([home_targets, targets])
        return self.site @ ridge(features, known, weights)[0]


class Vote(NamedTuple):
    probabilities: Tensor  # for each of the site's images
    agreements: dict[str, float]  # of each voter
    shares: dict[str, float]


def centered(features: Tensor) -> Tensor:
    """Directions from the set's own mean."""
    return normalize(features - features.mean(0))


def vote(voters: Mapping[str, Voter], home_targets: Tensor, site_targets: Tensor) -> Vote:
    """Targets are one-hot. Those of the site belong to its first images, and may be none."""
    labelled = torch.arange(len(site_targets))
    scores = [voter.scores(home_targets, labelled, site_targets) for voter in voters.values()]
    count = max(1, min(_NEIGHBORS, len(scores[0]) // (2 * home_targets.shape[1])))
    neighbors = torch.cat([_nearest(voter.site, count) for voter in voters.values()], 1)
    agreements = torch.tensor([agreement(own.argmax(1), neighbors) for own in scores])
    shares = normalize(agreements.clamp(min=1e-3).double() ** _DECISIVENESS, p=1, dim=0, eps=0).tolist()

    prior = blended(scores, shares)
    features = torch.cat([share**0.5 * voter.site for share, voter in zip(shares, voters.values(), strict=True)], 1)
    answers = _settled(prior, site_targets)
    for _ in range(_ROUNDS):  # each image also hears what the site's other images make of it
        from_others = ridge(features, answers, _even(answers))[1]
        answers = _settled((prior + _log_probabilities(from_others)) / 2, site_targets)
    return Vote(answers, dict(zip(voters, agreements.tolist(), strict=True)), dict(zip(voters, shares, strict=True)))


def blended(scores: Sequence[Tensor], shares: Sequence[float]) -> Tensor:
    return torch.stack([share * _log_probabilities(own) for share, own in zip(shares, scores, strict=True)]).sum(0)


def agreement(answers: Tensor, neighbors: Tensor) -> float:
    """Cohen's kappa between each image's answer and those of its neighbors: 0 by chance, or for one answer to all."""
    observed = (answers[neighbors] == answers[:, None]).float().mean()
    chance = (answers.bincount() / len(answers)).square().sum()
    return float((observed - chance) / (1 - chance).clamp(min=1e-6))


def ridge(features: Tensor, targets: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Weighted, with a penalty of 1. Gives the coefficients, and each row's prediction from the other rows."""
    weighted, targets = features.T * weights, targets - targets.mean(1, keepdim=True)
    if len(features) < features.shape[1]:  # the same by a smaller system: a flattened map may have 100,000 features
        solver = torch.linalg.solve(features @ weighted + torch.eye(len(features)), features).T * weights
    else:
        solver = torch.linalg.solve(weighted @ features + torch.eye(features.shape[1]), weighted)
    coefficients, leverage = solver @ targets, (features * solver.T).sum(1, keepdim=True)
    return coefficients, (features @ coefficients - leverage * targets) / (1 - leverage)


def learning_curve(
    voters: Mapping[str, Voter], found: Vote, home_targets: Tensor, site_targets: Tensor
) -> dict[int, float]:
    """By the number of labels of each class, the vote's balanced accuracy on the site's other labelled images."""
    classes = [rows for column in site_targets.T if len(rows := column.nonzero()[:, 0])]
    most, random = int(torch.tensor([*map(len, classes)]).median()) - 1, torch.Generator().manual_seed(0)

    def score(count: int) -> Tensor:
        drawn = [rows[torch.randperm(len(rows), generator=random)] for rows in classes]
        known = torch.cat([rows[:count] for rows in drawn])
        scores = [voter.scores(home_targets, known, site_targets[known]) for voter in voters.values()]
        answers = one_hot(blended(scores, [*found.shares.values()]).argmax(1), site_targets.shape[1])
        right = (answers[: len(site_targets)] * site_targets).sum(1)
        return torch.stack([right[rows[count:]].mean() for rows in drawn if len(rows) > count]).mean()

    counts = sorted({0, most // 4, most // 2, most})
    return {count: float(torch.stack([score(count) for _ in range(8 if count else 1)]).mean()) for count in counts}


def _nearest(features: Tensor, count: int) -> Tensor:
    directions = centered(features)
    most = min(count + 1, len(features))
    return torch.cat([(part @ directions.T).topk(most).indices[:, 1:] for part in directions.split(_ROWS_AT_ONCE)])


def _even(targets: Tensor) -> Tensor:
    """Weights under which each class counts the same, with a mean of about 1."""
    return (targets / targets.sum(0).clamp(min=1)).sum(1) * len(targets) / targets.shape[1]


def _log_probabilities(scores: Tensor) -> Tensor:
    scores = scores - scores.mean(1, keepdim=True)
    return (scores * _SHARPNESS / scores.std().clamp(min=1e-12)).log_softmax(1)


def _settled(log_probabilities: Tensor, known: Tensor) -> Tensor:
    """Sharpened, and with the true labels where there are some."""
    return torch.cat([known, (2 * log_probabilities[len(known) :]).softmax(1)])
