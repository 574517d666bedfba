"""PACS from one domain: `--method skindeep` against stock tools. See docs/results/cures.md."""

from itertools import product
from operator import itemgetter
from statistics import mean

import skindeep
from benchmarks.research.common import SEEDS, data, run_jobs
from benchmarks.research.cure_runs import (
    BUDGETS,
    RESNET,
    SIDE,
    TEACHER,
    accuracy,
    frozen,
    kept,
    plain,
    print_rows,
    steps_for,
)
from skindeep.core.folders import Json
from skindeep.data.imageset import open_data

TARGETS = ("art", "cartoon", "sketch")
TEST_IMAGES = 1000  # of each target
CONFIGS: dict[str, Json] = {
    "control": {"method": "trivialaugment", "careful": True, "crop": 0.5},
    "skindeep": {"method": "skindeep"},
    "unlabelled": {"method": "skindeep"},
    "teacher": {"method": "skindeep", "teacher_size": 154},
}


def experiment(row: str, views: int, seed: int) -> dict[str, float]:
    photos, out = data("pacs-112-photo.parquet"), kept(f"pacs-{row}-{views}-{seed}")
    sets = {name: open_data(data(f"pacs-112-{name}.parquet")).split(TEST_IMAGES, 0) for name in TARGETS}
    if row == "frozen":
        model = frozen(photos, views)
    elif row == "plain":
        model = plain(RESNET, photos, views, seed, out, size=SIDE)
    else:
        # Sketches that the test leaves out.
        unlabelled = sets["sketch"][1].split(TEST_IMAGES, 0)[0] if row in ("unlabelled", "teacher") else None
        config = CONFIGS[row] | {"size": SIDE, "steps": steps_for(views), "seed": seed}
        teacher = TEACHER if row == "teacher" else None
        model = skindeep.train(RESNET, photos, out=out, config=config, unlabelled=unlabelled, teacher=teacher).model
    return {name: accuracy(model, tested) for name, (tested, _) in sets.items()}


if __name__ == "__main__":
    jobs = [("frozen", BUDGETS[-1], 0), *product(["plain", *CONFIGS], BUDGETS, SEEDS)]
    columns = {name: itemgetter(name) for name in TARGETS} | {"mean": lambda run: mean(run.values())}
    print_rows(run_jobs(experiment, jobs), ["Row", "Views"], columns)
