"""Planted shifts, real sites and shifts that are none, each through `skindeep.audit`.

SKINDEEP_DATA=DATA SKINDEEP_MODELS=MODELS python -m benchmarks.research.causes.audits OUT
"""

import time
from functools import cache
from io import BytesIO
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from PIL import Image

import skindeep
from benchmarks.research.causes.planting import SHIFTS, Shift
from benchmarks.research.common import data, print_table, run_jobs
from benchmarks.research.cures.tasks import RESNET, TASKS, halves, kept, shuffled, task_of
from skindeep.causes import diagnose
from skindeep.core.folders import Json

REAL = ("hands", "blood", "pets", "sketch", "leaves")
RESAMPLED = {"house numbers": 20, "digits": 20, "hands": 10, "sketches": 10}
LEAST_FALL, CLEAN, SHIFTED = 0.1, 300, 500


class Home(NamedTuple):
    images: tuple[str, ...]
    trained_on: int
    model: str
    settings: Json


HOMES = {
    "photos": Home(("pacs-112-photo",), 870, RESNET, {"size": 112, "steps": 50, "lr": 3e-4}),
    "hands": Home(("hands", "source", "ankara"), 600, RESNET, {"size": 64, "steps": 100, "lr": 5e-4}),
    "sketches": Home(("pacs-112-sketch",), 2000, RESNET, {"size": 64, "steps": 120, "lr": 5e-4}),
    "house numbers": Home(("svhn-train-15k",), 10_000, "convnet7", {"steps": 600, "lr": 2e-3}),
    "digits": Home(("usps-test",), 1200, "digits", {"steps": 300, "lr": 1e-3}),
}


def as_arrays(table: pa.Table, shift: Shift = lambda image: image) -> list[tuple[Image.Image, object]]:
    files = (Image.open(BytesIO(image["bytes"])).convert("RGB") for image in table["image"].to_pylist())
    sized = (image if image.width >= 32 else image.resize((32, 32), Image.Resampling.BICUBIC) for image in files)
    return list(zip(map(shift, sized), table["label"].to_pylist(), strict=True))


@cache
def prepared(name: str) -> tuple[str, pa.Table]:
    """A model, and images that it never saw."""
    home, run = HOMES[name], kept(f"causes-{name}")
    table = shuffled(*home.images)[: home.trained_on + CLEAN + SHIFTED]
    train, rest = halves(table, home.trained_on / len(table))
    if not (run / "model.safetensors").exists():
        skindeep.train(home.model, as_arrays(train), out=run, method="erm", **home.settings)
    return str(run), rest


def audited(model: object, clean: object, shift: object, **options: object) -> Json:
    cost = {"images": 0, "seconds": 0.0, "model_seconds": 0.0}

    def metered(logits, *others):  # noqa: ANN001, ANN002, ANN202
        def counted(images):  # noqa: ANN001, ANN202
            start, answers = time.process_time(), logits(images)
            cost["images"] += len(images)
            cost["model_seconds"] += time.process_time() - start
            return answers

        start, found = time.process_time(), diagnose(counted, *others)
        cost["seconds"] = time.process_time() - start
        return found

    with patch("skindeep.workflows.audit_content.diagnose", metered):
        result = skindeep.audit(model, clean, shifts={"site": shift}, probes=[], teacher="none", **options)
    home, site = result.record.main, result.record.shifts["site"]
    fall = (home.balanced_accuracy.value or 0) - (site.balanced_accuracy.value or 0)
    return {"fall": fall, "cost": cost} | site.model_dump(mode="json", include={"causes", "explained"})


def job(kind: str, name: str, *details: object) -> Json:
    if kind == "real":
        task, (file, *chosen) = task_of(name), TASKS[name][1]
        site = data(f"{file}.parquet") + ("#{}={}".format(*chosen) if chosen else "")
        return audited(task.start, task.val, site, limit=700, subject="subject" if name == "hands" else None)
    model, rest = prepared(name)
    if kind == "resampled":
        rest = rest.take(np.random.default_rng(details).permutation(len(rest)))
        return audited(model, as_arrays(rest[:CLEAN]), as_arrays(rest[CLEAN:]))
    clean, shifted = halves(rest, CLEAN / (CLEAN + SHIFTED))
    return audited(model, as_arrays(clean), as_arrays(shifted, SHIFTS[name][details]))


def told(result: Json) -> list[str]:
    causes = ", ".join(f"{cause['trait']} {100 * cause['recovered']['value']:.0f}" for cause in result["causes"])
    together = f"{100 * result['explained']['value']:.0f}" if result["explained"] else "–"
    return [f"{100 * result['fall']:.0f}", causes or "none", together]


def main() -> None:
    jobs = [("planted", name, *key) for name, shifts in SHIFTS.items() for key in shifts]
    jobs += [("real", name) for name in REAL]
    jobs += [("resampled", name, seed) for name, count in RESAMPLED.items() for seed in range(count)]
    results = run_jobs(job, jobs)
    planted, real, resampled = (
        {key[1:]: result for key, result in results.items() if key[0] == kind}
        for kind in ("planted", "real", "resampled")
    )
    headings = ["Fall", "Causes", "Together"]
    print_table(["Model", "Trait", "Shift", *headings], [[*key, *told(result)] for key, result in planted.items()])
    rows = []
    for trait in ("color", "tone", "backdrop", "sharpness", "scale"):
        fallen = [result for key, result in planted.items() if key[1] == trait and result["fall"] >= LEAST_FALL]
        named = sum([cause["trait"] for cause in result["causes"][:1]] == [trait] for result in fallen)
        shares = [
            sum(cause["recovered"]["value"] for cause in result["causes"] if cause["trait"] == trait) / result["fall"]
            for result in fallen
        ]
        rows.append([trait, f"{named} of {len(fallen)}", ", ".join(f"{100 * share:.0f}" for share in sorted(shares))])
    print_table(["Planted", "Named first", "Won back, % of each fall"], rows)
    print_table(["Site", *headings], [[*key, *told(result)] for key, result in real.items()])
    print(f"Resampled sets with a cause: {sum(bool(one['causes']) for one in resampled.values())} of {len(resampled)}")
    for key, result in (planted | real).items():
        print(
            key, "{images} images, {seconds:.1f} CPU seconds, {model_seconds:.1f} in the model".format(**result["cost"])
        )


if __name__ == "__main__":
    main()
