"""Fine-tuning that keeps what a model knows."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import skindeep
from skindeep.learn import head, settings
from skindeep.transforms import geometry, scene
from skindeep.transforms.base import Draws, by_chance
from skindeep.transforms.poster import posterized
from tests.learn.tiny import CPU, make_loop, network, pictures, weights


def draws(count):
    return Draws(count, CPU, torch.Generator().manual_seed(0))


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(1))


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(settings, "_PRETRAINED_WEIGHTS", 0)


@pytest.mark.parametrize("rows", [1, 3])
def test_the_head_is_scikit_learns_logistic_regression(rows):
    labels = torch.arange(90) % max(2, rows)
    features = 5 + 3 * noise(90, 6) + nn.functional.one_hot(labels, 6)
    weight, bias = head.logistic_regression(features, labels, torch.zeros(rows, 6), torch.zeros(rows))
    spread = float((features - features.mean(0)).square().mean().sqrt())
    expected = LogisticRegression(C=1 / head.PENALTY / spread**2, tol=1e-9, max_iter=9999).fit(
        features.double(), labels
    )
    scores = nn.functional.pad(features @ weight.T + bias, (int(rows == 1), 0))
    np.testing.assert_allclose(scores.softmax(1), expected.predict_proba(features.double()), atol=2e-3)


def test_a_class_without_examples_keeps_its_weights():
    start = noise(3, 4)
    weight, bias = head.logistic_regression(noise(20, 4), torch.arange(20) % 2, start, torch.ones(3))
    assert (weight != start).any(1).tolist() == (bias != 1).tolist() == [True, True, False]


def test_a_careful_run_fits_the_head_and_leaves_the_statistics_and_the_first_layer():
    start = network()
    run = skindeep.train(start, pictures(), method="erm", steps=2, lr=1e-9, config={"careful": True})
    images, labels = map(
        torch.stack, zip(*((image / 255, torch.tensor(label)) for image, label in pictures()), strict=True)
    )
    assert torch.equal(run.model(images).argmax(1), labels) and "Fitted the head first" in str(run)
    model = skindeep.train(start, pictures(), method="erm", steps=2, lr=0.1, config={"careful": True}).model
    assert torch.equal(weights(model.network[:2]), weights(start[:2]))
    assert all(weight.requires_grad for weight in model.parameters())


def test_a_head_that_does_not_give_the_scores_is_left_to_the_steps():
    bent = nn.Sequential(network(), nn.Hardtanh(-1e-3, 1e-3))
    bent[0][-1].bias.data = torch.tensor([3.0, -3, 0])
    run = skindeep.train(bent, pictures(), method="erm", steps=1, config={"careful": True}).to_dict()
    assert run["settings"]["fit_head"] is False and any("steps train its head" in text for text in run["warnings"])


@pytest.mark.parametrize(
    ("side", "given", "careful"),
    [(40, {}, True), (32, {}, False), (40, {"careful": False}, False), (40, {"method": "erm"}, False)],
)
def test_skindeep_is_careful_with_a_pretrained_model_of_more_than_32_pixels(all_are_large, side, given, careful):
    trainer = make_loop(network(), pictures(6, side), **{"method": "skindeep"} | given).trainer
    assert trainer.settings.careful == trainer.settings.fit_head == careful and bool(trainer.frozen) == bool(careful)
    assert make_loop(data=pictures(6, side), method="skindeep").trainer.settings.careful is False  # untrained


@pytest.mark.parametrize(("shape", "ways"), [((3, 3), 8), ((3, 4), 4)])
def test_turning_gives_each_of_numpys_rotations_and_mirror_images(shape, ways):
    image = noise(*shape)
    turned = [np.rot90(side, times) for side in (image.numpy(), image.flip(1).numpy()) for times in range(4)]
    expected = {view.tobytes() for view in turned if view.shape == shape}
    found = {view.numpy().tobytes() for view in geometry.turn(image.expand(99, 1, -1, -1), draws(99))}
    assert found == expected and len(found) == ways


def test_a_drawing_has_flat_colors_and_a_dark_outline_where_the_edge_was():
    images = 0.2 + 0.05 * noise(6, 3, 64, 64)
    images[..., 32:] += 0.6
    drawn = posterized(images, draws(6))
    assert drawn.min() >= 0 and drawn.max() <= 1 and drawn[..., 31].max() < 0.02
    assert all(len(image[0, :, 8:24].round(decimals=2).unique()) <= 12 for image in drawn)


def test_a_larger_image_is_changed_at_the_reference_size():
    sizes = []
    changed = scene.at_reference_size(
        lambda small, _: sizes.append(small.shape[2:]) or 1 - small, torch.zeros(1, 1, 224, 300), draws(1)
    )
    assert sizes == [(112, 150)] and torch.allclose(changed, torch.ones(1, 1, 224, 300))


@pytest.mark.parametrize("probability", [0, 0.4])
def test_sparing_the_other_images_changes_no_value_and_no_later_draw(probability):
    images, change, some, every = noise(9, 3, 12, 12), skindeep.Resurface(warp=False).on_batch, draws(9), draws(9)
    expected = torch.where(every.chance(probability), change(images, every), images)
    torch.testing.assert_close(by_chance(probability, change, images, some), expected, atol=1e-4, rtol=0)
    assert torch.equal(some.uniform(), every.uniform())
