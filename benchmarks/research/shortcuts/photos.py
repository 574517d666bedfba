"""Does the audit name a shortcut in photographs, and leave its twin alone? See docs/results/shortcuts.md."""

import os
from collections.abc import Sequence
from pathlib import Path

import skindeep
from benchmarks.research.common import Job, print_table, run_jobs
from benchmarks.research.shortcuts.photo_models import MEAN, PRECISION, STD, accuracy, fitted, make_case
from benchmarks.research.shortcuts.photo_planting import SIDE
from benchmarks.research.shortcuts.small import LEARNED, flags, print_statuses
from skindeep.core.folders import Json

# A task and a family of shortcuts. Its place here is its seed; development used other tasks, and seeds from 100 up.
CASES = (
    *("photo7-tag", "field12-stamp", "photo2-ruler", "field2-watermark", "photo2-stamp"),
    *("photo7-frame", "field12-backdrop", "photo2-porthole", "field2-frame"),
    *("photo2-resolution", "field2-jpeg", "photo2-sharpening", "photo2-jpeg", "field12-resolution"),
    *("photo7-logo", "field2-plaster", "photo2-plaster", "photo2-exposure", "field2-scanner"),
    *("photo2-distance", "field2-place", "photo2-zoom"),
)


def experiment(task: str, family: str, role: str, seed: int) -> Json:
    """The fitted models are kept in the folder that SKINDEEP_MODELS names."""
    case = make_case(task, family, role == "twin", seed)
    kept_at = Path(os.environ["SKINDEEP_MODELS"]) / f"{task}-{family}-{role}-{seed}.safetensors"
    kept_at.parent.mkdir(parents=True, exist_ok=True)
    model = fitted(case.train, seed, kept_at)
    asked = {"probes": ["reliance"], "mean": MEAN, "std": STD, "precision": PRECISION, "seed": seed}
    audit = skindeep.audit(model, case.test, **asked).to_dict()
    shuffled = audit["clean"]["accuracy"] if role == "twin" else accuracy(model, case.shuffled)
    found = {key: audit[key] for key in ("reliance", "shortcuts")}
    return {"cue": case.shortcut.cue, "mark": case.shortcut.box, "shuffled": shuffled, **found}


def box_fits(box: Sequence[float], mark: Sequence[int]) -> bool:
    """Whether it holds all of the mark, and at most a sixth of the image."""
    top, left, bottom, right = (round(SIDE * edge) for edge in box)
    covers = top <= mark[0] and left <= mark[1] and bottom >= mark[2] and right >= mark[3]
    return covers and 6 * (bottom - top) * (right - left) <= SIDE**2


def print_results(results: dict[Job, Json]) -> None:
    rows, learned, named, boxes, flagged_twins = [], 0, 0, list[bool](), 0
    for (task, family, role, seed), model in results.items():
        if role == "twin" or not (twin := results.get((task, family, "twin", seed))):
            continue
        cue, box = model["cue"], model["reliance"]["patch"]["box"]
        flagged_twins += bool(flags(twin))
        if model["shuffled"] <= twin["shuffled"] - LEARNED:
            learned, named = learned + 1, named + (cue in flags(model))
            boxes += [box_fits(box, model["mark"])] if model["mark"] else []
        entries = [result["reliance"][cue] for result in (model, twin)]
        pulls = [f"{100 * entry.get('grain', entry)['pull']:z.0f}" for entry in entries]
        accuracies = [f"{100 * result['shuffled']:.0f}" for result in (model, twin)]
        rows.append([f"{task}, {family}", *accuracies, *pulls, *(", ".join(flags(each)) for each in (model, twin))])
    print_table(["Case", "Shuffled", "Twin", "Effect", "Twin's effect", "Flags", "Twin's flags"], rows)
    print(f"Of {learned} models that learned their shortcut, its cue was flagged in {named}.")
    print(f"The box fits {sum(boxes)} of {len(boxes)} marks. Of {len(rows)} twins, {flagged_twins} were flagged.\n")
    print_statuses([result for job, result in results.items() if job[2] == "twin"])


if __name__ == "__main__":
    jobs = [(*case.split("-"), role, seed) for seed, case in enumerate(CASES) for role in ("shortcut", "twin")]
    print_results(run_jobs(experiment, jobs))
