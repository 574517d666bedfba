"""What does `harden` win back in photographs, and does it harm a twin? See docs/results/cures.md."""

from itertools import product

from torch import nn

from benchmarks.research.common import Job, print_table, run_jobs
from benchmarks.research.cure_runs import BUDGETS, accuracy, as_classifier, hardened, kept, reliance_audit, steps_for
from benchmarks.research.photo_models import MEAN, STD, fitted, make_case
from benchmarks.research.photo_shortcuts import CASES
from skindeep.core.folders import Json

ROWS = ("start", "control", "cure")


def experiment(task: str, family: str, role: str, row: str, views: int) -> Json:
    """The score is on images whose shortcut is unrelated to the label, as it is in all of a twin's."""
    seed = CASES.index(f"{task}-{family}")
    name, case = f"{task}-{family}-{role}-{seed}", make_case(task, family, role == "twin", seed)
    kept(name).parent.mkdir(parents=True, exist_ok=True)
    network: nn.Module = fitted(case.train, seed, kept(f"{name}.safetensors"))
    model, method = as_classifier(network, mean=MEAN, std=STD), ""
    if row != "start":
        audit, settings = reliance_audit(model, case.test, name), {"steps": steps_for(views)}
        model, method = hardened(model, case.train, audit, settings, None, row == "control")
    return {"method": method, "shuffled": accuracy(model, case.shuffled)}


def print_results(results: dict[Job, Json]) -> None:
    rows = []
    for case, views in product(CASES, BUDGETS):
        jobs = [
            (*case.split("-"), role, row, views * (row != "start")) for role in ("shortcut", "twin") for row in ROWS
        ]
        scores = [results[job]["shuffled"] if job in results else None for job in jobs]
        start, _, cured, twin, _, twin_cured = scores
        if cured is not None or twin_cured is not None:
            is_known = None not in (start, cured, twin) and twin > start
            won = f"{(cured - start) / (twin - start):.0%}" if is_known else ""
            rows.append([case, views, *("" if score is None else f"{100 * score:.1f}" for score in scores), won])
    print_table(["Case", "Views", *ROWS, *(f"twin: {row}" for row in ROWS), "Won back"], rows)


if __name__ == "__main__":
    runs = [("start", 0), *product(ROWS[1:], BUDGETS)]
    jobs = [(*case.split("-"), role, *run) for case, role, run in product(CASES, ("shortcut", "twin"), runs)]
    print_results(run_jobs(experiment, jobs))
