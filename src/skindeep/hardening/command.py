"""`harden`: audit a model, train out what it leans on, and test the cure against a control of stock tools."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import torch

from skindeep.core import errors
from skindeep.core.folders import PathLike, claim, write_json
from skindeep.core.messages import each_warning_once
from skindeep.core.options import Classes, Config, ModelOptions, Numbers, Size, TrainingOptions, bundle
from skindeep.core.privacy import without_paths
from skindeep.core.results import Result
from skindeep.data.imageset import Data
from skindeep.hardening.audit import audit, scanned
from skindeep.hardening.choose import choose
from skindeep.hardening.duration import announce_duration
from skindeep.hardening.fit import fit
from skindeep.hardening.judge import judge
from skindeep.hardening.prepare import Request, prepare
from skindeep.measure.predictions_file import predictions_table
from skindeep.models.classifier import Classifier
from skindeep.models.load import Model
from skindeep.report.harden import harden_text, write_harden_report
from skindeep.report.shipping import objection
from skindeep.results.comparison import NamedAudit


@dataclass(frozen=True, eq=False)
class HardenResult(Result):
    # Each is an nn.Module from floats in [0, 1] to logits.
    model: Classifier = field(repr=False)
    control: Classifier = field(repr=False)
    audits: Sequence[NamedAudit] = field(repr=False)

    @property
    def predictions(self) -> pa.Table:
        """The rows of the three audits' predictions.parquet. The column `model` is before, control or after."""
        tables = [(one.name, predictions_table(one.sets)) for one in self.audits]
        named = [table.append_column("model", pa.repeat(name, len(table))) for name, table in tables]
        return pa.concat_tables(named, promote_options="default")


def harden(
    model: Model,
    data: Data,
    *,
    out: PathLike | None = None,
    val: Data | None = None,
    shifts: Mapping[str, Data] | None = None,
    site: Data | None = None,
    keep: Iterable[str] = (),
    limit: int | None = None,
    require: Iterable[str] = (),
    groups: Sequence[str] = (),
    subject: str | None = None,
    steps: int | None = None,
    lr: float | None = None,
    config: Config | None = None,
    unlabelled: Data | None = None,
    teacher: Model | None = None,
    seed: int | None = None,
    device: str | torch.device | None = None,
    batch_size: int | None = None,
    precision: str | None = None,
    weights: PathLike | None = None,
    classes: Classes | None = None,
    size: Size | None = None,
    resize: int | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    bgr: bool | None = None,
    output: str | None = None,
) -> HardenResult:
    """Train the shortcuts out of a copy of a model, and say which model to ship.

    The result holds the hardened model as `.model` and the control as `.control`. The same call resumes a stopped run.

    Args:
        model: A trained model: a MODEL string, such as a run folder, or an `nn.Module`.
        data: The images to fine-tune on: a DATA string, a DataFrame, a Dataset or a DataLoader.
        out: The folder for the results. Without one, nothing is written.
        val: The images to audit on. By default a tenth of `data` is held out.
        shifts: Labelled images from other cameras or sites, by name. They decide the verdict, and nothing else.
        site: Labelled images from where the model will work, to learn from and to choose with. As few as five of
            each class help. Without `shifts`, half are held out as the shift "site".
        keep: Cues to leave alone, since they are real evidence.
        limit: Audit a seeded sample of so many images of each set.
        require: Rules, such as "recommended>=1". The result's `.passed` says whether all held.
        groups: Columns, such as the site. The cure draws them evenly, and the verdict minds the worst group.
        subject: The column of the patient or the like. No subject is both trained on and audited.
        steps: The length of each fine-tuning.
        lr: The learning rate. The default depends on the model.
        config: A TOML file or a dict with further training settings. Keywords win over it.
        unlabelled: Images from where the model will work, to learn from through pseudo-labels.
        teacher: The frozen MODEL that finds objects, marks and slices, and bears the alternative; or "none". By default
            a small DINOv2. It also has a vote on pseudo-labels.
        seed: Decides all randomness. The default is 0.
        device: Such as "cpu" or "cuda:1". The default is the fastest at hand.
        batch_size: The images in a training step.
        precision: "auto", "fp32", "bf16" or "fp16", for training.
        weights: A state dict or safetensors file to load into the model.
        classes: The class names in output order, or a file of them.
        size: The model's input size, as N or (H, W).
        resize: Resize the shorter side to this, then crop the center.
        mean: Subtracted from pixels in [0, 1], red first.
        std: Divides them next.
        bgr: Whether the model takes blue first.
        output: Which of the model's outputs holds the scores.

    Example:
        >>> import skindeep, torch
        >>> images = torch.rand(40, 1, 8, 8, generator=torch.Generator().manual_seed(0)) / 2
        >>> images[:20, :, :4] += 0.5
        >>> images[20:, :, 4:] += 0.5
        >>> data = list(zip(images, [0] * 20 + [1] * 20))
        >>> network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
        >>> start = skindeep.train(network, data[::2], method="erm", steps=30, lr=0.05).model
        >>> found = skindeep.harden(start, data[::2], val=data[1::2], steps=4).to_dict()
        >>> found["remedies"][0]["name"], found["beat_control"]  # only a shift can show a gain
        ('stock augmentation', None)
    """
    request, tuning = bundle(Request, locals()), bundle(TrainingOptions, locals())
    options = bundle(ModelOptions, locals())
    errors.require(int(os.environ.get("WORLD_SIZE", 1)) == 1, "harden runs in one process. Start it without torchrun.")
    with claim(out, "harden") as claimed, each_warning_once():
        case = prepare(request, tuning, options, claimed)
        announce_duration(case)
        case = scanned(case)
        before = audit(case, "before", case.start)
        choice = choose(case, before)
        cured = fit(case, choice)
        record, audits = judge(case, before, choice, cured)
        record = without_paths(record)
        content = record.to_json()
        if case.folder:
            write_json(case.folder / "harden.json", content)
            write_harden_report(case.folder)
        return HardenResult(
            content,
            case.folder,
            cured.model.replacing(not_recommended=objection(record, "after", case.folder)),
            choice.control.model.replacing(not_recommended=objection(record, "control", case.folder)),
            audits,
            _text=partial(harden_text, record),
            _report=partial(write_harden_report, record=record),
        )
