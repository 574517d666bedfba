"""How often the 95% intervals hold the truth, when each subject has ten near-copies. Nothing is downloaded."""

from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.research.common import print_table
from skindeep.measure import scores
from skindeep.measure.observations import CLEAN, Answers, Observations
from skindeep.measure.statistics import Statistic

SUBJECTS, COPIES = 100, 10
RARE_SHARE, COPY_NOISE = 0.3, 0.2


def _observations(truth: np.ndarray, logits: np.ndarray) -> Observations:
    rows, probabilities = np.arange(len(truth)), np.c_[expit(-logits), expit(logits)]
    answers = Answers(rows, probabilities.argmax(1), probabilities.max(1), probabilities[rows, truth], probabilities)
    return Observations([], rows, truth.astype(str).tolist(), truth, {CLEAN: answers})


def _statistics(random: np.random.Generator, subjects: int, copies: int) -> dict[str, Statistic]:
    """For an overconfident model, and its difference from a weaker one."""
    truth = np.repeat(random.random(subjects) < RARE_SHARE, copies).astype(np.int64)

    def noise() -> np.ndarray:
        return np.repeat(random.normal(size=subjects), copies) + COPY_NOISE * random.normal(size=len(truth))

    evidence = 1.6 * truth - 1 + noise()
    better, weaker = _observations(truth, 4 * evidence), _observations(truth, 4 * (evidence + noise()))
    measures = {
        "accuracy": scores.accuracy,
        "balanced accuracy": scores.balanced_accuracy,
        "AUROC": scores.auroc,
        "calibration error": scores.calibration_error,
        "precision": partial(scores.precision, label="1"),
    }
    found = {name: measure(better) for name, measure in measures.items()}
    return found | {
        "difference of accuracies": found["accuracy"].minus(scores.accuracy(weaker)),
        "difference of AUROCs": found["AUROC"].minus(scores.auroc(weaker)),
    }


def coverage(trials: int, seed: int = 0) -> dict[str, np.ndarray]:
    """For each figure, with subjects and without. The truth is its value for 300,000 subjects."""
    random, rows = np.random.default_rng(seed), np.arange(SUBJECTS * COPIES)
    truths = {name: statistic.value for name, statistic in _statistics(random, 300_000, 1).items()}
    hits = {name: np.zeros(2) for name in truths}
    for _ in range(trials):
        for name, statistic in _statistics(random, SUBJECTS, COPIES).items():
            estimates = (statistic.estimate(subjects) for subjects in (rows // COPIES, rows))
            hits[name] += [low <= truths[name] <= high for _, low, high in estimates]
    return {name: counts / trials for name, counts in hits.items()}


if __name__ == "__main__":
    lines = [[name, *(f"{100 * share:.1f}" for share in shares)] for name, shares in coverage(2000, seed=1).items()]
    print_table(["Figure", "With --subject", "Without"], lines)
