"""The alternative to a cure: a head on the frozen teacher. It gets all the images only if a sample promises a gain."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from skindeep.copies import short_hashes
from skindeep.core.folders import claim, write_json
from skindeep.core.hardware import seeded
from skindeep.core.options import Columns
from skindeep.core.privacy import without_paths
from skindeep.hardening.audit import audit
from skindeep.hardening.features import home_sample, sample_of, teacher_features
from skindeep.hardening.prepare import Case
from skindeep.hardening.treatment import Treatment
from skindeep.learn.duration import seconds_per_image
from skindeep.learn.groups import cells_of
from skindeep.learn.head import logistic_regression
from skindeep.learn.settings import count_weights
from skindeep.learn.store import Store
from skindeep.learn.voting import SITE_LABEL_WEIGHT
from skindeep.models.classifier import Classifier, Loaded, settled
from skindeep.models.description import describe
from skindeep.models.runs import save_run
from skindeep.models.teacher import TURNED_OFF, Teacher
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import Alternative
from skindeep.results.verdict import gain_over

_SAMPLE = 100  # of each audited set
_MOST_IMAGES = 10_000  # more would add little to a head, and would outlast the cure


class _Remembering(nn.Module):
    """The same answers as the alternative, but from the features that the teacher remembers."""

    def __init__(self, embed: Callable[[Tensor], Tensor], head: nn.Linear) -> None:
        super().__init__()
        self.embed, self.head = embed, head

    def forward(self, images: Tensor) -> Tensor:
        scores: Tensor = self.head(self.embed(images).to(images.device))
        return scores


def try_alternative(
    case: Case, treatment: Treatment, rival: NamedAudit, best: Classifier, shifts: list[str], is_proof: bool
) -> Alternative | None:
    """Against the `best` model. Its audit has no probes, which on so large a model would outlast the cure."""
    if not isinstance(teacher := case.teacher, Teacher):
        return None
    plain: dict[str, object] = {"probes": {}, "teacher": TURNED_OFF, "explains": False}
    sample = plain | {"limit": min(max(_SAMPLE, 2 * case.classes), case.exam.limit or _MOST_IMAGES)}
    model, quick = _fitted(case, treatment, teacher, home := home_sample(case))
    nowhere, exam = replace(case, output=None), sample
    sampled = audit(nowhere, rival.name, best, **sample)
    if is_whole := (gain_over(sampled, audit(nowhere, "alternative", quick, **sample), shifts).balanced.value or 0) > 0:
        model, quick = _fitted(case, treatment, teacher, home := sample_of(case.training, _MOST_IMAGES, case))
        sampled, exam = rival, plain
    audited = audit(case, "alternative", quick, **exam)
    if case.folder:
        _save(model, home, case.folder / "alternative")
    gain, both = gain_over(sampled, audited, shifts), {"alternative": model, "recommended": best}
    return Alternative(
        teacher=teacher.name,
        better=gain.sign > 0 if is_proof else None,
        gain=gain.balanced,
        names=shifts,
        sampled=not is_whole,
        seen_in_training=not is_proof,
        weights={name: count_weights(each) for name, each in both.items()},
        seconds_per_image={name: seconds_per_image(each) for name, each in both.items()},
        audit=audited.record,
    )


def _fitted(case: Case, treatment: Treatment, teacher: Teacher, home: Store) -> tuple[Classifier, Classifier]:
    """The alternative, and its stand-in for audits. Groups count evenly, and the site's labels count too."""
    cells = cells_of(home, Columns(treatment.groups), treatment.slices)
    stores = [home, *([sample_of(case.site, _MOST_IMAGES, case)] if case.site else [])]
    features = torch.cat([teacher_features(teacher, one) for one in stores])
    truth = torch.cat([one.truth.cpu() for one in stores])
    weights = torch.tensor(cells.sizes.mean() / cells.sizes[cells.of_image], dtype=torch.float32)
    weights = torch.cat([weights, torch.full((len(features) - len(home),), SITE_LABEL_WEIGHT)])

    classes = case.student.classes or [str(output) for output in range(case.student.outputs)]
    with seeded(0, case.exam.device):
        model = teacher.classifier.with_new_head(classes)
        head = nn.Linear(features.shape[1], len(classes), bias=model.head.bias is not None)
    zeros = torch.zeros(head.weight.shape)
    weight, bias = logistic_regression(
        features, truth, zeros, None if model.head.bias is None else zeros[:, 0], weights
    )
    bias[truth.bincount(minlength=len(bias)) == 0] = -1e4  # a class without images is never the answer
    for layer in (head, *map(model.network.get_submodule, model.behavior.heads)):
        layer.load_state_dict({"weight": weight.view(layer.get_parameter("weight").shape), "bias": bias}, strict=False)
    whole = replace(model.preprocess.uncropped(), levels=case.student.preprocess.levels)
    hashes = short_hashes([signature for one in stores for signature in one.signatures])
    model = model.replacing(preprocess=whole, task="single-label", trained=True, training_hashes=hashes)
    stand_in = Loaded(_Remembering(lambda images: teacher.embed(images), head), {"kind": "module"}, classes=classes)
    return model, settled(teacher.name, stand_in, replace(whole, mean=(0.0,), std=(1.0,), bgr=False), case.exam.device)


def _save(model: Classifier, home: Store, folder: Path) -> None:
    about = {"finished": True, "architecture": model.architecture, "settings": {"method": "head"}}
    with claim(folder, "train"):
        save_run(model, folder)
        write_json(folder / "run.json", without_paths(describe(model) | about | {"data": home.describe()}))
