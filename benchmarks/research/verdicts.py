"""With no shift given, does `harden` recommend the model that is best on one? See docs/results/verdicts.md."""

from itertools import product
from statistics import mean

from torch.utils.data import Subset

import skindeep
from benchmarks.research.common import SEEDS, Job, print_table, run_jobs
from benchmarks.research.shortcuts.planting import FAMILIES
from benchmarks.research.shortcuts.small import SOURCES, make_sets, trained
from skindeep.core.folders import Json
from skindeep.results.hardening import MODELS

# The training images, the audited images and the steps. None is all of them, or the default.
SCALES = {"reduced": (4000, 500, 300), "full": (None, None, None)}
ROLES = {"0.99": "planted", "twin": "unbiased"}


def experiment(scale: str, source: str, family: str, agreement: str, seed: int) -> Json:
    images, audited, steps = SCALES[scale]
    train, val, shuffled = make_sets(source, family, agreement, seed)
    start, normalization = trained(train, source, family, agreement, seed), {"mean": 0.5, "std": 0.5}
    part = Subset(train, range(images or len(train)))
    result = skindeep.harden(start, part, val=val, limit=audited, steps=steps, seed=seed, **normalization)
    content, models = result.to_dict(), {"before": start, "control": result.control, "after": result.model}
    on_shift = {
        name: skindeep.audit(model, shuffled, probes=[], **normalization).to_dict() for name, model in models.items()
    }
    return {key: content[key] for key in ("recommended", "reason")} | {
        "method": content["cure"]["method"],
        "clean": {name: _score(content[name]) for name in MODELS},
        "shift": {name: _score(on_shift[name]) for name in MODELS},
    }


def _score(audit: Json) -> float:
    return 100 * float(audit["clean"]["balanced_accuracy"]["value"])


def _cost(run: Json) -> float:
    return float(run["clean"]["before"] - run["clean"]["after"])


def print_results(results: dict[Job, Json]) -> None:
    rows = [
        [
            *(scale, f"{source}, {family}", ROLES[agreement], seed),
            *(f"{figure:z.1f}" for figure in (_cost(run), *run["shift"].values())),
            run["recommended"],
        ]
        for (scale, source, family, agreement, seed), run in results.items()
    ]
    print_table(["Scale", "Case", "Model", "Seed", "Clean cost", *MODELS, "Recommended"], rows)

    policies = {"`harden`'s rule": lambda run: run["recommended"]}
    policies |= {f"always `{name}`": lambda run, name=name: name for name in MODELS}
    policies |= {
        f"`after` if it costs under {most} points": lambda run, most=most: "after" if _cost(run) < most else "before"
        for most in (3, 10, 20)
    }
    policies["the best on the shift"] = lambda run: max(run["shift"], key=run["shift"].get)
    roles = {role: [run for job, run in results.items() if job[3] == key] for key, role in ROLES.items()}
    roles = {role: runs for role, runs in roles.items() if runs}
    rows = [
        [
            name,
            *(f"{mean(run['shift'][choose(run)] for run in runs):.1f}" for runs in roles.values()),
            f"{max(run['shift']['before'] - run['shift'][choose(run)] for run in results.values()):z.1f}",
        ]
        for name, choose in policies.items()
    ]
    print_table(["Choice", *roles, "Largest loss against `before`"], rows)


if __name__ == "__main__":
    print_results(run_jobs(experiment, list(product(SCALES, SOURCES, FAMILIES, ROLES, SEEDS))))
