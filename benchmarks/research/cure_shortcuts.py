"""What does `harden` win back in networks that train whole, and does it harm a twin? See docs/results/cures.md."""

from itertools import product

import skindeep
from benchmarks.research.common import Job, print_table, run_jobs
from benchmarks.research.cure_runs import RESNET, SIDE, Hardening, accuracy, as_classifier, kept
from benchmarks.research.photo_models import make_case
from benchmarks.research.photo_shortcuts import CASES
from skindeep.core.folders import Json

STEPS = (120, 170, 280, 850)


def experiment(task: str, family: str, role: str, steps: int) -> Json:
    """The scores are on images whose shortcut is unrelated to the label, as it is in all of a twin's."""
    cases = {each: make_case(task, family, each == "twin", CASES.index(f"{task}-{family}")) for each in (role, "twin")}
    starts = {each: kept(f"{task}-{family}-{each}-whole") for each in cases}
    for each, case in cases.items():
        skindeep.train(RESNET, case.train, out=starts[each], method="erm", size=SIDE, steps=40, lr=3e-4)
    hardening = Hardening(as_classifier(starts[role]), cases[role].train, cases[role].test, {"steps": steps})
    out = kept(f"{task}-{family}-{role}-{steps}")
    models = {"start": starts[role], "cure": (cured := hardening.cure(out / "cure"))}
    models |= {"control": hardening.control(out / "control")} if role == "twin" else {"twin": starts["twin"]}
    scores = {row: accuracy(model, cases[role].shuffled) for row, model in models.items()}
    return scores | {"method": hardening.prescription.method, "recommended": hardening.recommended(cured)}


def print_results(results: dict[Job, Json]) -> None:
    rows, columns = [], ("start", "control", "cure", "twin")
    for job, run in results.items():
        cost = run.get("twin", 0) - run["start"]
        won = f"{(run['cure'] - run['start']) / cost:.0%}" if cost > 0 else ""
        figures = [f"{100 * run[key]:.1f}" if key in run else "" for key in columns]
        rows.append([*job, *figures, won, run["recommended"], run["method"]])
    print_table(["Task", "Shortcut", "Model", "Steps", *columns, "Won back", "Recommended", "Cure"], rows)


if __name__ == "__main__":
    jobs = [(*case.split("-"), *run) for case, *run in product(CASES, ("shortcut", "twin"), STEPS)]
    print_results(run_jobs(experiment, jobs))
