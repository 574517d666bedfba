"""What stopping a cue early costs in coverage and in flags, on simulated answers. See docs/shortcuts.md."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from benchmarks.research.common import percent, print_table
from skindeep.measure.observations import Answers, Observations
from skindeep.measure.probes.reliance.cues import BORDER, COLOR, Kind
from skindeep.measure.probes.reliance.pairs import pull_of
from skindeep.measure.probes.reliance.stopping import record_until_clear
from skindeep.measure.sample import Trial

CLASSES, FIRST = 10, 50
NOISE = 0.01  # the share of answers that turns each way at random


@dataclass
class Answered:
    """Stands in for a bench, with the model's answers drawn beforehand."""

    seen: Observations
    right: dict[str, np.ndarray]

    @property
    def sample(self) -> SimpleNamespace:
        return SimpleNamespace(truth=self.seen.truth)

    def extend(self, trial: Trial) -> None:
        rows, donor = trial.positions, trial.condition.split("/")[2]
        self.seen.add(trial.condition, Answers(rows, np.where(self.right[donor][rows], self.seen.truth[rows], -1)))


def simulate(kind: Kind, images: int, pull: float, label: str | None, runs: int) -> np.ndarray:
    """For the whole sample and with stopping: the mean count of images, the coverage, and the share flagged.

    `pull` holds for the class `label` alone, or for all.
    """
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        truth, draw = random.permutation(images) % CLASSES, random.random(images)
        labels, pulls = list(map(str, truth)), pull * (np.ones(images) if label is None else truth == int(label))
        right = {"same": draw >= NOISE, "other": draw < 1 - NOISE - pulls}
        for first in (images, FIRST):
            seen, condition = Observations(labels, np.arange(images), labels, truth), f"reliance/{kind.key}"
            trials = tuple(Trial(f"{condition}/{donor}", np.arange(images), None) for donor in right)
            record_until_clear(Answered(seen, right), kind, condition, trials, first)
            _, low, high = pull_of(seen, condition, label).estimate(seen.subjects)
            used = sum(len(answers.rows) for answers in seen.conditions.values()) / 2
            found.append([used, low <= pull <= high, kind.is_above_threshold(seen, "reliance", label)])
    return np.reshape(found, (runs, 2, 3)).mean(0)


if __name__ == "__main__":
    cases = [(BORDER, 300, pull, None) for pull in (0, 0.06, 0.1, 0.15)]
    cases += [(COLOR, 500, pull, None) for pull in (0, 0.2, 0.25)]
    cases += [(BORDER, 300, pull, "0") for pull in (0.3, 0.4, 0.6)]
    rows = []
    for kind, images, pull, label in cases:
        whole, stopped = simulate(kind, images, pull, label, 2000)
        shares = (percent([run[column]]) for column in (1, 2) for run in (whole, stopped))
        rows.append([kind.key, "one class" if label else "all", pull, images, round(stopped[0]), *shares])
    head = ["Cue", "Of", "Pull", "Images", "Used", "Coverage", "with stopping", "Flagged", "with stopping"]
    print_table(head, rows)
