"""`demo`: the main job from end to end, on generated digits."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from skindeep.core.errors import require
from skindeep.core.folders import Json, PathLike, atomic, claim
from skindeep.core.hardware import derive_seed, pick_device, pick_precision
from skindeep.core.messages import each_warning_once
from skindeep.core.results import Result
from skindeep.data.imageset import ImageSet, open_data
from skindeep.display.figures import image_bytes
from skindeep.report.compare import write_compare_report
from skindeep.workflows.audit import audit
from skindeep.workflows.compare import compare
from skindeep.workflows.demo_digits import generate_digits
from skindeep.workflows.scan import scan
from skindeep.workflows.train import train

NOTICE = (
    "The demo's data is generated: digits drawn from fonts. Both models train on white-on-black ones alone, and never "
    "see the colored and textured ones. The figures show how the tool works, and are no benchmark."
)
_METHODS = {"plain": "erm", "randconv": "randconv"}
_TRAIN_IMAGES, _TEST_IMAGES = 4000, 500
# The published protocol needs 10,000 steps. A higher rate on a cosine schedule fits in minutes on two cores.
_SETTINGS = {"steps": 300, "lr": 1e-3, "schedule": "cosine", "warmup": 20}


def demo(out: PathLike, *, seed: int = 0, device: str | torch.device | None = None, precision: str = "auto") -> Result:
    """Scan the data, train a plain and a RandConv model, audit both, and compare. The same call resumes it."""
    require(seed >= 0, f"--seed must be at least 0, found {seed}.")
    target = pick_device(device)
    precision = pick_precision(precision, target, training=True)
    # The command prints the notice itself.
    with claim(out, "demo") as output, each_warning_once(never=[NOTICE]):
        assert output is not None
        output.expect(seed=seed, precision=precision)
        # Audits remember the path of their data, which must not depend on how --out was spelled.
        folder = output.path.resolve()
        _say("Generating digits.")
        training = _digits(folder, "train", "white-on-black", _TRAIN_IMAGES, seed)
        test = _digits(folder, "test", "white-on-black", _TEST_IMAGES, seed)
        test.source.warnings = [NOTICE]  # which puts it atop every report
        shifts = {style: _digits(folder, style, style, _TEST_IMAGES, seed) for style in ("colored", "textured")}
        _say("Scanning the training data.")
        scanned = scan(training, out=folder / "scan", val=test, teacher="none", seed=seed)
        _say(f"{str(scanned).splitlines()[0]}\nIts report: {output.path / 'scan' / 'report.html'}")
        audits = []
        for name, method in _METHODS.items():
            run = folder / "runs" / name
            _say(f"Training and auditing the {name} model.")
            train(
                "digits",
                training,
                out=run,
                method=method,
                config=_SETTINGS,
                seed=seed,
                device=target,
                precision=precision,
            )
            asked: Json = {"shifts": shifts, "teacher": "none", "seed": seed, "device": target}
            audits.append(audit(run, test, out=folder / "audits" / name, **asked))
            _say(f"Its audit: {output.path / 'audits' / name / 'report.html'}")
        result = compare(audits, out=output.path / "compare")
        examples = {name: _strip(images) for name, images in ({"clean": test} | shifts).items()}
        write_compare_report(output.path / "compare", examples)
        return result


def _strip(images: ImageSet) -> bytes:
    return image_bytes(Image.fromarray(np.hstack([np.asarray(item.raw) for item in islice(images, 6)])))


def _digits(folder: Path, name: str, style: str, count: int, seed: int) -> ImageSet:
    """Kept as a file, so that the user can try the other commands on it."""
    path = folder / "data" / f"generated-{name}.npz"
    if not path.is_file():
        images, labels = generate_digits(style, count, derive_seed(seed, name))
        with atomic(path) as scratch:
            np.savez_compressed(scratch, images=images, labels=labels)
    return open_data(path)


def _say(stage: str) -> None:
    print(stage, file=sys.stderr)
