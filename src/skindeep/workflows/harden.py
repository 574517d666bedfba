"""`harden`: audit a model, train out what it leans on, and test the cure against a plain control."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from skindeep.core.errors import require, unknown
from skindeep.core.folders import FORMATS, PathLike, as_json, claim, write_json
from skindeep.core.hardware import pick_device
from skindeep.core.messages import warn
from skindeep.core.options import ModelOptions, TrainingOptions, as_keywords
from skindeep.core.version import __version__
from skindeep.data.imageset import Data, ImageSet, open_data
from skindeep.data.reader import overlap_warning
from skindeep.learn.prescription import CUES, STEPS, Prescription, fine_tuning, prescribe
from skindeep.learn.ranks import Ranks
from skindeep.measure.comparison import Audited, differences
from skindeep.measure.observations import MAIN
from skindeep.measure.probes import DEFAULT_PROBES
from skindeep.measure.verdict import judge
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model, load_model, require_head
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.workflows.audit import audit, check_before_work, open_shifts
from skindeep.workflows.compare import open_audit
from skindeep.workflows.train import Plan, TrainResult, fit, read_options, run_plan

PROBES = (*DEFAULT_PROBES, "noise", "jpeg")
_HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class _Examiner:
    """Audits each of the three models on the same images."""

    images: ImageSet
    shifts: dict[str, ImageSet]
    seed: int
    device: torch.device
    folder: Path | None

    def __call__(self, name: str, model: Classifier) -> Audited:
        out = self.folder and self.folder / "audits" / name
        options: dict[str, Any] = {"probes": PROBES, "shifts": self.shifts, "seed": self.seed, "device": self.device}
        return open_audit(audit(model, self.images, out=out, **options), name)


@as_keywords(without={"method", "epochs", "from_scratch"})
def harden(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    shifts: Mapping[str, Data] | None = None,
    keep: Iterable[str] = (),
    limit: int | None = None,
    tuning: TrainingOptions,
    options: ModelOptions,
) -> TrainResult:
    """Harden a copy of `model`; the result holds it as `.model`. Keywords mirror the command's flags."""
    settings, options = read_options(tuning, options)
    require("method" not in settings, "harden chooses the method itself. To choose it, use train.")
    require(not options.from_scratch, "harden fine-tunes a trained model, so from_scratch does not apply.")
    kept, target, seed = _cues(keep), pick_device(tuning.device), settings.get("seed", 0)

    with claim(out, "harden") as output:
        folder = output.path if output else None
        training, held_out, warnings = _split(open_data(data), None if val is None else open_data(val), seed)
        shifted = {name: images.limited(limit, seed) for name, images in open_shifts(shifts).items()}
        examine = _Examiner(held_out.limited(limit, seed), shifted, seed, target, folder)
        start = load_model(model, options, target, training.first_shape, seed, to_train=True)
        require_head(start)
        start = check_before_work(start.replacing(trained=True), {MAIN: training}, {}, [])
        start = check_before_work(start, {MAIN: held_out, **shifted}, {}, [])
        if output:
            sources = [
                (name, images.name, len(images)) for name, images in [("", training), ("", held_out), *shifted.items()]
            ]
            output.expect(start=start.fingerprint(), sources=sources, options=settings, keep=kept, limit=limit)

        before = examine("before", start)
        cure = prescribe(before.summary, kept)
        # Both keep their last weights, so the held-out images choose nothing but the cure.
        length = {} if {"steps", "epochs"} & set(settings) else {"steps": STEPS}
        defaults = fine_tuning(start, min(start.preprocess.size), cure.gentle) | length
        treated = Plan(start, [training], defaults | settings | {"method": cure.method}, keep_head=True)
        cured = fit(treated, output, folder, target, Ranks())
        control = run_plan(_control(treated, cured.to_dict()), folder and folder / "control", target)
        audits = [before, examine("control", control.model), examine("after", cured.model)]

        for name, predictions in before.sets.items():
            warnings += overlap_warning(cured._digests, predictions.digests, name or held_out.name)
        content = as_json(_content(audits, cure, kept, cured.to_dict(), warnings))
        if output:
            write_json(output.path / "harden.json", content)
            write_harden_report(output.path)
        return replace(cured, _content=content, _text=harden_text)


def _control(treated: Plan, run: Mapping[str, Any]) -> Plan:
    """Plain training with the cure's settings, and as many images in each step as the cure had views."""
    settings = {key: value for key, value in run["settings"].items() if value is not None and key != "epochs"}
    return replace(treated, settings=settings | {"method": "erm", "batch_size": settings["batch_size"] * run["views"]})


def _cues(keep: Iterable[str]) -> list[str]:
    cues = sorted({cue.strip() for item in ([keep] if isinstance(keep, str) else keep) for cue in item.split(",")})
    for cue in cues:
        if cue not in CUES:
            raise unknown("cue for --keep:", cue, CUES)
    require(len(cues) < len(CUES), "With both color and texture kept, nothing is left to cure. Keep at most one.")
    return cues


def _split(data: ImageSet, val: ImageSet | None, seed: int) -> tuple[ImageSet, ImageSet, list[str]]:
    if val is not None:
        return data, val, []
    require(len(data) >= 2 / _HELD_OUT_SHARE, f"{data.name} has too few images to hold some out. Give --val.")
    held_out, training = data.split(round(_HELD_OUT_SHARE * len(data)), seed)
    warning = (
        "Without --val, the audits use a tenth of DATA that the fine-tuning does not see. "
        "If the model was first trained on those images, clean accuracy is too high, and its cost is overstated."
    )
    return training, held_out, [warn(warning)]


def _content(
    audits: list[Audited], cure: Prescription, kept: list[str], run: dict[str, Any], warnings: list[str]
) -> dict[str, Any]:
    before, control, after = audits
    evidence = judge(control, after)
    return {
        "format": FORMATS["harden"],
        "version": __version__,
        "beat_control": evidence["difference"]["low"] > 0,
        "evidence": evidence,
        "clean_cost": differences(after, before)["clean"]["accuracy"],
        "cure": {
            "method": cure.method,
            "reasons": cure.reasons,
            "kept": kept,
            "steps": run["settings"]["steps"],
            "views": run["views"],
        },
        "differences": {"after_vs_control": differences(control, after), "after_vs_before": differences(before, after)},
        "warnings": list(dict.fromkeys([*before.summary["warnings"], *run["warnings"], *warnings])),
        **{audited.name: audited.summary for audited in audits},
    }
