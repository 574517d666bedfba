"""`demo`: a model falls at two new sites, the audit says why, and `harden` mends it."""

import sys
from pathlib import Path

import numpy as np
import torch

from skindeep.core.errors import require
from skindeep.core.folders import Json, PathLike, atomic, claim
from skindeep.core.hardware import derive_seed, pick_device, pick_precision
from skindeep.core.messages import each_warning_once
from skindeep.core.results import Result
from skindeep.data.imageset import ImageSet, open_data
from skindeep.demo.digits import generate_digits
from skindeep.hardening.command import harden
from skindeep.report.findings import first_screen
from skindeep.workflows.audit import audit
from skindeep.workflows.train import train

NOTICE = (
    "The demo's data is generated: digits drawn from fonts. The figures show how the tool works, and are no benchmark."
)
_HOME, _SITES = "white-on-black", ("colored", "textured")
_TRAIN_IMAGES, _TEST_IMAGES = 4000, 500
# The published protocol needs 10,000 steps. A higher rate on a cosine schedule takes seconds.
_SETTINGS = {"steps": 300, "lr": 1e-3, "schedule": "cosine", "warmup": 20}
_HARDENING_STEPS = 300


def demo(out: PathLike, *, seed: int = 0, device: str | torch.device | None = None, precision: str = "auto") -> Result:
    """The result is `harden`'s. The same call resumes it."""
    require(seed >= 0, f"--seed must be at least 0, found {seed}.")
    target = pick_device(device)
    precision = pick_precision(precision, target, training=True)
    # The command prints the notice itself.
    with claim(out, "demo") as output, each_warning_once(never=[NOTICE]):
        assert output is not None
        output.expect(seed=seed, precision=precision)
        # Audits remember the path of their data, which must not depend on how --out was spelled.
        folder = output.path.resolve()
        training = _digits(folder, "train", _HOME, _TRAIN_IMAGES, seed)
        test = _digits(folder, "test", _HOME, _TEST_IMAGES, seed)
        test.source.warnings = [NOTICE]  # which puts it atop every report
        shifts = {style: _digits(folder, style, style, _TEST_IMAGES, seed) for style in _SITES}
        model = folder / "runs" / "plain"
        common: Json = {"seed": seed, "device": target}
        asked: Json = {"shifts": shifts, "teacher": "none", **common}

        _say("1. Training a model on white digits on black.")
        train("digits", training, out=model, method="erm", config=_SETTINGS, precision=precision, **common)

        _say("\n2. Auditing it at two new sites, one colored and one textured.")
        audited = audit(model, test, out=folder / "audits" / "plain", **asked)
        for finding in first_screen(audited.record).shown[: len(shifts)]:
            _say(f"{finding.headline} {finding.evidence}")
        _say(f"See the pictures: {output.path / 'audits' / 'plain' / 'report.html'}")

        _say("\n3. Hardening it. No image of the sites is trained on or chosen with.")
        tuning: Json = {"steps": _HARDENING_STEPS, "precision": precision}
        return harden(model, training, out=output.path / "hardened", val=test, **tuning, **asked)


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
