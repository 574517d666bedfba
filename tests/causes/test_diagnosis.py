from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.transforms.v2.functional import gaussian_blur

from skindeep.causes import Labelled, diagnose
from skindeep.demo.digits import generate_digits
from skindeep.report.causes import why


@cache
def digits(seed, count=400):
    images, labels = generate_digits("white-on-black", count, seed)
    order = np.random.default_rng(seed).permutation(count)
    return torch.from_numpy(images[order]).permute(0, 3, 1, 2) / 255 * torch.tensor([1, 0.5, 0.1]).view(
        3, 1, 1
    ), labels[order]


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 12, 5, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12 * 49, 10))
    network.register_forward_pre_hook(lambda _, inputs: inputs[0] * torch.tensor([1, 0, 0]).view(3, 1, 1))  # sees red
    (images, labels), optimizer = digits(0, 1500), torch.optim.Adam(network.parameters(), 1e-2)
    for rows in torch.randint(len(labels), (250, 32)):
        optimizer.zero_grad()
        F.cross_entropy(network(images[rows]), torch.from_numpy(labels)[rows]).backward()
        optimizer.step()
    return network.requires_grad_(False)


def labelled(model, images, truth, subjects=None):
    right = model(images).argmax(1).numpy() == truth
    return Labelled(truth, right, np.arange(len(truth)) if subjects is None else subjects, images.__getitem__)


def diagnosed(model, shift, rows=slice(None)):
    images, truth = digits(2)
    return diagnose(model, labelled(model, *digits(1)), labelled(model, shift(images)[rows], truth[rows]))


def balanced(model, images, truth):
    right = model(images).argmax(1).numpy() == truth
    return np.mean([right[truth == label].mean() for label in np.unique(truth)])


def smaller(images):
    return F.pad(F.interpolate(images, 18, mode="bilinear", antialias=True), [7] * 4)


PLANTED = {
    "color": lambda images: images.flip(1),
    "tone": lambda images: 1 - images,
    "backdrop": lambda images: images + (1 - images[:, :1]) * torch.tensor([0.7, 0.8, 0.9]).view(3, 1, 1),
    "sharpness": lambda images: gaussian_blur(images, 19, 3.0),
    "scale": smaller,
}


@pytest.mark.parametrize("trait", PLANTED)
def test_a_planted_trait_is_the_first_cause_and_its_gain_is_real(model, trait):
    diagnosis = diagnosed(model, PLANTED[trait])
    found, (images, truth) = diagnosis.found, digits(3)
    assert found.causes[0].trait == trait
    assert found.causes[0].recovered.value > 0.6 * found.fall.value

    unseen = PLANTED[trait](images)
    gain = balanced(model, diagnosis.correct(unseen), truth) - balanced(model, unseen, truth)
    assert gain == pytest.approx(found.explained.value, abs=0.08)
    assert found.fall.value == pytest.approx(
        balanced(model, *digits(1)) - balanced(model, PLANTED[trait](digits(2)[0]), digits(2)[1])
    )


def test_two_traits_win_more_together(model):
    found = diagnosed(model, lambda images: 1 - smaller(images)).found
    assert {"tone", "scale"} <= {cause.trait for cause in found.causes}
    gains = [cause.recovered.value for cause in found.causes]
    assert gains == sorted(gains, reverse=True)
    assert found.explained.value > max(gains)


def test_missing_and_uneven_classes_are_compared_like_with_like(model):
    truth = digits(2)[1]
    rows = np.flatnonzero((truth == 1) | (truth == 7) | ((truth == 4) & (np.arange(400) < 120)))
    found = diagnosed(model, PLANTED["tone"], rows).found
    assert found.causes[0].trait == "tone"
    assert found.explained.value > 0.8 * found.fall.value


def test_a_change_of_content_gets_no_cause_but_pictures(model):
    diagnosis = diagnosed(model, lambda images: images.roll(1, 0))  # every label is another image's
    found = diagnosis.explanation(lambda image: "file")
    assert found.fall.low > 0.5
    assert (found.causes, found.explained, list(found.pictures)) == ([], None, ["clean", "site"])


@pytest.mark.parametrize("is_one_class", [False, True])
def test_the_model_is_not_run_without_a_fall_or_for_one_class(model, is_one_class):
    images, truth = digits(2)
    site = (
        labelled(model, 1 - images[truth == 0], truth[truth == 0]) if is_one_class else labelled(model, images, truth)
    )
    found = diagnose(pytest.fail, labelled(model, *digits(1)), site).found
    assert (found.causes, found.fall) == ([], None)


@pytest.mark.parametrize("count", [2, 3, 5, 12])
def test_a_handful_of_images_is_not_said_to_differ_deeply(model, count):
    found = diagnosed(model, PLANTED["tone"], slice(count)).found
    assert "deeper" not in why(found).headline


def test_the_cost_is_bounded_whatever_the_size(model):
    (images, truth), asked, read = digits(2), [], []
    shifted = gaussian_blur(1 - smaller(images), 5, 1.0)
    few = labelled(model, shifted, truth)
    site = Labelled(
        np.tile(truth, 500),
        np.tile(few.right, 500),
        np.arange(200_000),
        lambda rows: read.append(len(rows)) or shifted[rows % 400],
    )
    found = diagnose(lambda batch: asked.append(len(batch)) or model(batch), labelled(model, *digits(1)), site).found
    assert len(found.causes) > 1
    assert sum(asked) <= 3000
    assert sum(read) < 1000


@pytest.mark.parametrize(
    "subject_of", [lambda truth: np.arange(400) % 25, lambda truth: 4 * truth + np.arange(400) % 4]
)
def test_no_subject_is_both_fitted_on_and_scored(model, subject_of):
    images, truth = digits(2)
    site = labelled(model, images, truth, subject_of(truth))
    searched, others = site.split(np.arange(400), 96)
    assert not set(site.subjects[searched]) & set(site.subjects[others])
    assert set(truth[searched]) == set(truth[others]) == set(range(10))


def test_the_scored_images_hold_each_class_evenly_with_its_share_of_errors():
    truth, right = np.repeat([0, 1], [900, 100]), np.arange(1000) % 4 > 0
    scored = Labelled(truth, right, np.arange(1000), None).typical(np.arange(1000), 80)
    assert len(set(scored)) == 80
    assert [right[scored][truth[scored] == label].sum() for label in (0, 1)] == [30, 30]


def test_a_site_of_five_people_gets_its_cause(model):
    images, truth = digits(2)
    site = labelled(model, 1 - images, truth, np.arange(400) % 5)
    assert diagnose(model, labelled(model, *digits(1)), site).found.causes[0].trait == "tone"
    searched, others = ({(site.subjects[row], truth[row]) for row in rows} for rows in site.split(np.arange(400), 96))
    assert not searched & others


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize(("sizes", "chances"), [([80, 30, 6], [0.4, 0.6, 0.9]), ([3] * 10, [0.4] * 10)])
def test_the_interval_of_a_gain_covers_the_truth(sizes, chances, copies):
    random, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    site, covered = Labelled(truth.repeat(copies), None, np.arange(len(truth)).repeat(copies), None), 0
    for _ in range(400):
        after, before = ((random.random(len(truth)) < p).repeat(copies) for p in (np.array(chances)[truth], 0.4))
        gain = site.gain(np.arange(len(after)), after, before)
        covered += gain.low <= np.mean(chances) - 0.4 <= gain.high
    assert covered >= 0.92 * 400
