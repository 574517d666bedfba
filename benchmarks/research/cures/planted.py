"""What does `harden` win back from a planted shortcut, with nothing from the site? See docs/results/cures.md."""

from itertools import product

import skindeep
from benchmarks.research.common import Job, print_table, run_jobs
from benchmarks.research.cures.sites import MODELS, STEPS
from benchmarks.research.cures.tasks import RESNET, SIDE, kept
from benchmarks.research.shortcuts.photo_models import make_case
from benchmarks.research.shortcuts.photos import CASES
from skindeep.core.folders import Json


def experiment(name: str, steps: int | str) -> Json:
    """The scores are on images whose shortcut is unrelated to the label. `harden` does not see them."""
    task, family = name.split("-")
    case, start = make_case(task, family, False, CASES.index(name)), kept(f"{name}-start")
    skindeep.train(RESNET, case.train, out=start, method="erm", size=SIDE, steps=40, lr=3e-4)
    out, length = kept(f"{name}-{steps}"), None if steps == "default" else steps
    found = skindeep.harden(start, case.train, val=case.test, out=out, steps=length).to_dict()
    audits = (skindeep.audit(model, case.shuffled, probes=[]).to_dict() for model in (start, out / "control", out))
    scores = [audit["clean"]["accuracy"] for audit in audits]
    return {"scores": scores, **{key: found[key] for key in ("recommended", "remedies")}}


def print_results(results: dict[Job, Json]) -> None:
    rows = [[*job, *(f"{100 * one:.1f}" for one in run["scores"]), run["recommended"]] for job, run in results.items()]
    print_table(["Case", "Steps", *MODELS, "Recommended"], rows)


if __name__ == "__main__":
    print_results(run_jobs(experiment, list(product(CASES, STEPS))))
