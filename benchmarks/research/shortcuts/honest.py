"""Do models with no planted shortcut pass the gate on a thousand real images? See docs/results/shortcuts.md."""

import os
from pathlib import Path

from torch.utils.data import TensorDataset

import skindeep
from benchmarks.research.common import data, print_table, run_jobs
from benchmarks.research.shortcuts.photo_models import MEAN, STD, Task, fitted, load_photos
from skindeep.core.folders import Json

IMAGES = 1000


def experiment(name: str, part: int) -> Json:
    asked: Json = {"probes": ["reliance"], "mean": MEAN, "std": STD}
    if name == "resnet20":
        rows = f"{data('cifar10-test.parquet')}#rows={part * IMAGES}:{(part + 1) * IMAGES}"
        audit = skindeep.audit(
            data("resnet20/model.py") + ":resnet20", rows, weights=data("resnet20/resnet20.th"), **asked
        )
    else:
        train, test = (load_photos(Task(f"pets-{kind}", ((0,), (1,)))) for kind in ("train", "test"))
        kept_at = Path(os.environ["SKINDEEP_MODELS"]) / f"pets-{part}.safetensors"
        model = fitted(TensorDataset(*(x[part::4] for x in train)), part, kept_at)
        audit = skindeep.audit(model, TensorDataset(*test), limit=IMAGES, **asked)
    found = audit.to_dict()
    unclear = [
        f"{cue} {entry['status']}"
        for cue, entry in found["reliance"].items()
        if entry["applies"] and entry["flagged"] is not False
    ]
    return {"accuracy": found["clean"]["accuracy"], "flagged": found["shortcuts"]["flagged"], "unclear": unclear}


if __name__ == "__main__":
    results = run_jobs(experiment, [("resnet20", 0), ("resnet20", 1), ("resnet20", 2), ("pets", 0)])
    print_table(
        ["Model", "Part", "Accuracy", "shortcuts.flagged", "Not clear"],
        [[*job, *one.values()] for job, one in results.items()],
    )
