"""`harden` on seven tasks, with three amounts of help from the site. See docs/results/cures.md."""

import time
from itertools import product
from statistics import mean

import skindeep
from benchmarks.research.common import SEEDS, Job, print_table, run_jobs
from benchmarks.research.cures.tasks import TASKS, Task, kept, task_of
from skindeep.core.folders import Json

MODELS = ("before", "control", "after")
STEPS = ("default", 60, 120, 150, 280)  # all but the first are reduced


def help_from(task: Task) -> dict[str, Json]:
    return {
        "labels": {"site": task.labelled, "unlabelled": task.rest},
        "unlabelled": {"unlabelled": task.pool},
        "nothing": {},
    }


def experiment(name: str, setting: str, steps: int | str, seed: int) -> Json:
    task = task_of(name)
    asked = help_from(task)[setting] | {"seed": seed, "steps": None if steps == "default" else steps}
    started, out = time.process_time(), kept(f"{name}-{setting}-{steps}-{seed}")
    result = skindeep.harden(task.start, task.train, val=task.val, shifts={"new": task.shift}, out=out, **asked)
    found = result.to_dict()
    return {
        "site": [found[model]["shifts"]["new"]["balanced_accuracy"]["value"] for model in MODELS],
        "home": [found[model]["clean"]["balanced_accuracy"]["value"] for model in MODELS],
        "cpu_seconds": time.process_time() - started,
        **{key: found[key] for key in ("recommended", "remedies")},
    }


def print_results(results: dict[Job, Json]) -> None:
    for kind in dict.fromkeys(job[1:] for job in results):
        runs = {job[0]: run for job, run in results.items() if job[1:] == kind}
        figures = {name: [*run["site"], run["home"][0] - run["home"][2]] for name, run in runs.items()}
        figures["mean"] = [*map(mean, zip(*figures.values(), strict=True))]
        rows = [[name, *(f"{100 * one:z.1f}" for one in own)] for name, own in figures.items()]
        for row, run in zip(rows, runs.values(), strict=False):
            row += [run["recommended"], round(run["cpu_seconds"])]
        print_table([", ".join(map(str, kind)), *MODELS, "Cost at home", "Recommended", "CPU seconds"], rows)


if __name__ == "__main__":
    print_results(run_jobs(experiment, list(product(TASKS, ("labels", "unlabelled", "nothing"), STEPS, SEEDS))))
