"""What choosing the number of images by the answers costs, on simulated answers. See docs/results/shortcuts.md."""

from types import SimpleNamespace

import numpy as np

from benchmarks.research.common import percent, print_table
from skindeep.cues import CUES
from skindeep.cues.base import Swap
from skindeep.cues.finding import Finding, Status
from skindeep.measure.observations import Answers, Observations
from skindeep.measure.probes.reliance.trials import CueTest, Schedule

CLASSES, USUAL = 10, 500
NOISE = 0.02  # the share of answers that turns each way at random


class Answered(CueTest):
    """With the model's answers drawn beforehand."""

    right: dict[str, np.ndarray]

    def _record(self, condition: str, swap: Swap, pairs: np.ndarray, end: str) -> None:
        seen, rows = self.bench.seen, pairs[:, 0]
        for donor, right in self.right.items():
            seen.add(f"{condition}/{donor}{end}", Answers(rows, np.where(right[rows], seen.truth[rows], -1)))


def simulate(cue: str, images: int, effect: float, label: str | None, runs: int, first: int = 50) -> np.ndarray:
    """The mean count of images used, the coverage, and the shares of the runs that end flagged and clear.

    `effect` holds for the class `label` alone, or for all.
    """
    random, found = np.random.default_rng(0), []
    for _ in range(runs):
        rows, truth, draw = np.arange(images), random.permutation(images) % CLASSES, random.random(images)
        labels, effects = list(map(str, truth)), effect * (np.ones(images) if label is None else truth == int(label))
        seen = Observations(labels, rows, labels, truth)
        sample = SimpleNamespace(pixels=None, truth=truth, masks=None, sight=None, objects=None)
        bench = SimpleNamespace(seen=seen, order=rows, sample=sample, gallery=SimpleNamespace(save=None))
        swap, schedule = CUES[cue].swap, Schedule(rows[:, None], first, USUAL)
        blank = Finding(cue=cue, threshold=swap.threshold, class_threshold=swap.class_threshold)
        test = Answered(bench, blank, cue, {False: schedule}.get, swap, None)
        test.right = {"same": draw >= NOISE, "other": draw < 1 - NOISE - effects}
        test.settle(swap)
        finding = test.finding(cue)
        _, low, high = (finding if label is None else finding.per_class[label]).estimate
        used = sum(len(answers.rows) for answers in seen.conditions.values()) / 2
        found.append([used, low <= effect <= high, finding.status is Status.FLAGGED, finding.status is Status.CLEAR])
    return np.mean(found, 0)


if __name__ == "__main__":
    cases = [("border", 0.05, None), ("border", 0.12, None), ("border", 0.3, "0")]
    rows = []
    for cue, effect, label in cases:
        for images in (300, 1000, 2000):
            used, *shares = simulate(cue, images, effect, label, 200)
            row = [cue, "one class" if label else "all", round(100 * effect), images, round(used)]
            rows.append(row + [percent([share]) for share in shares])
    print_table(["Cue", "Of", "True effect", "Images", "Used", "Coverage", "Flagged", "Clear"], rows)
