"""Training on the site's unlabelled images, with the labels that a vote gives them."""

import time
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from skindeep.display.wording import counted
from skindeep.hardening.features import home_sample, images_of, in_row_order, model_features, teacher_features
from skindeep.hardening.prepare import Case
from skindeep.hardening.remedies.batch_norm import with_statistics_of
from skindeep.hardening.remedies.site_labels import evening
from skindeep.hardening.remedies.traits import home_colors
from skindeep.hardening.treatment import Remedy, Treatment
from skindeep.learn.methods.cure import Cure
from skindeep.learn.site import SiteImages
from skindeep.learn.store import Store
from skindeep.learn.voting import SITE_LABEL_WEIGHT, Voter, learning_curve, vote
from skindeep.models.classifier import Classifier
from skindeep.models.teacher import Teacher
from skindeep.results.comparison import NamedAudit
from skindeep.results.hardening import SiteRecord, Trial

_MOST_UNLABELLED = 5000  # more are sampled: a default run draws about so many
_AT_HOME = 0.9  # where the model and the teacher agree so often as they are, the site needs no correction
_TO_LABEL = 5  # for each class
_AS_THEY_ARE = "the model", "the control", "the teacher"


def _add(case: Case, before: NamedAudit, so_far: Treatment) -> Treatment | None:
    """With labelled images alone, it only says how much they helped."""
    pool = case.unlabelled and case.unlabelled.limited(_MOST_UNLABELLED, case.exam.seed)
    parts = [images for images in (case.site, pool) if images is not None]
    if not parts or not case.student.behavior.heads:
        return None
    home, site = home_sample(case), Store(parts, case.student.preprocess, case.exam.device)
    labels = so_far.site.store.truth if so_far.site else home.truth[:0]
    classes, places = torch.cat([home.truth, labels]).cpu().unique(return_inverse=True)
    home_targets, site_targets = one_hot(places).float().split([len(home), len(labels)])

    seconds: dict[str, float] = {}

    def timed(made: Iterator[tuple[str, Voter]]) -> dict[str, Voter]:
        voters, started = {}, time.perf_counter()
        for name, voter in made:
            voters[name], seconds[name], started = voter, time.perf_counter() - started, time.perf_counter()
        return voters

    teachers = timed(_teacher_voters(case, home, site, so_far.shortcuts))
    voters = _trusted(timed(_model_voters(case, home, site, so_far.shortcuts)) | teachers, home_targets)
    found = vote(voters, home_targets, site_targets)
    curve = learning_curve(voters, found, home_targets, site_targets) if len(labels) else {}
    if pool is None:
        return so_far.because(advice=SiteRecord(labelled=len(labels), learning_curve=curve))
    if len(labels):  # the control sees the site better than the start, but would flatter the curve: it knows the labels
        assert so_far.control is not None
        voters = timed(_control_voter(so_far.control, case, home, site, so_far.shortcuts)) | teachers
        found = vote(_trusted(voters, home_targets), home_targets, site_targets)

    targets = torch.zeros(len(site), case.student.outputs).index_copy_(1, classes, found.probabilities)
    weights = evening(targets)
    weights[: len(labels)] *= SITE_LABEL_WEIGHT
    first, second = found.probabilities[len(labels) :].topk(2).values.T
    doubtful = (first - second).argsort(stable=True)[: _TO_LABEL * len(classes)].tolist()
    names = [site.readers[-1].names[row] for row in doubtful]
    trials = [
        Trial(
            name=f"pseudo-labels by {name}",
            stage="vote",
            chosen=share >= 0.1,
            seconds=seconds[name],
            score=max(0, found.agreements[name]),
            evidence=f"Like images agree by {found.agreements[name]:.2f}, so it has {share:.0%} of the vote.",
        )
        for name, share in found.shares.items()
    ]
    images = SiteImages(site, targets.to(site.device), weights, len(labels))
    return so_far.because(
        f"The site's half of each batch {'also ' * bool(len(labels))}draws on "
        f"{counted(images.unlabelled, 'image')} with pseudo-labels.",
        site=images,
        advice=SiteRecord(labelled=len(labels), learning_curve=curve, label_first=names),
        trials=tuple(trials),
    )


def _seen(model: Classifier, store: Store, batches: Iterable[Tensor], case: Case) -> Tensor:
    return in_row_order(model_features(model, batches, case.exam.precision), store)


def _model_voters(case: Case, home: Store, site: Store, shortcuts: Cure) -> Iterator[tuple[str, Voter]]:
    """All voters learn from home with its plain shortcuts cured, or the pseudo-labels would teach those again."""
    model = case.student
    known = _seen(model, home, images_of(home, case, shortcuts), case)
    if (adapted := with_statistics_of(site, model)) is not None:
        unknown = _seen(adapted, site, images_of(site, case), case)
        yield "the model with the site's BatchNorm", Voter.centered(known, unknown)
    else:
        corrected = map(home_colors(site, home), images_of(site, case))
        yield "the model, in home's colors", Voter.centered(known, _seen(model, site, corrected, case))
    yield "the model", Voter.as_it_is(known, _seen(model, site, images_of(site, case), case))


def _control_voter(
    control: Classifier, case: Case, home: Store, site: Store, shortcuts: Cure
) -> Iterator[tuple[str, Voter]]:
    known = _seen(control, home, images_of(home, case, shortcuts), case)
    yield "the control", Voter.as_it_is(known, _seen(control, site, images_of(site, case), case))


def _teacher_voters(case: Case, home: Store, site: Store, shortcuts: Cure) -> Iterator[tuple[str, Voter]]:
    if isinstance(teacher := case.teacher, Teacher):
        if shortcuts.cues:
            taught = in_row_order(torch.cat([*map(teacher.embed, images_of(home, case, shortcuts))]), home)
        else:
            taught = teacher_features(teacher, home)
        yield "the teacher, centered", Voter.centered(taught, unknown := teacher_features(teacher, site))
        yield "the teacher", Voter.as_it_is(taught, unknown)


def _trusted(voters: dict[str, Voter], home_targets: Tensor) -> dict[str, Voter]:
    """Adapting assumes that the site has about home's shares of classes, so it is left out where nothing needs it."""
    plain = {name: voters[name] for name in _AS_THEY_ARE if name in voters}
    answers = [voter.scores(home_targets, torch.arange(0), home_targets[:0]).argmax(1) for voter in plain.values()]
    return plain if len(plain) == 2 and answers[0].eq(answers[1]).float().mean() >= _AT_HOME else voters


REMEDY = Remedy("pseudo-labels", _add)
