"""Fine-tuning that keeps what a model knows, and the swaps of its cures."""

import json

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torchvision.transforms import v2

import skindeep
from skindeep.core.hardware import autocast
from skindeep.learn import head, settings
from skindeep.learn.methods import parse_method
from skindeep.learn.methods.base import Context
from skindeep.learn.methods.trivialaugment import trivially_augmented
from skindeep.learn.prescription import fine_tuning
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
    assert run["settings"]["fit_head"] is None and any("no head is fitted" in text for text in run["warnings"])


@pytest.mark.parametrize(
    ("side", "given", "careful"),
    [(40, {}, True), (32, {}, None), (40, {"careful": False}, None), (40, {"method": "erm"}, None)],
)
def test_skindeep_is_careful_with_a_pretrained_model_of_more_than_32_pixels(all_are_large, side, given, careful):
    trainer = make_loop(network(), pictures(6, side), **{"method": "skindeep"} | given).trainer
    assert trainer.settings.careful == trainer.settings.fit_head == careful and bool(trainer.frozen) == bool(careful)
    assert make_loop(data=pictures(6, side), method="skindeep").trainer.settings.careful is None  # untrained


@pytest.mark.parametrize("gentle", [False, True])
def test_hardens_default_stays_within_30000_views(gentle):
    chosen = make_loop(network(), **fine_tuning(network(), gentle, pretrained=True)).trainer.settings
    assert 27_000 < (chosen.length + chosen.head_steps(10**6)) * chosen.batch_size <= 30_000


def test_a_run_from_before_careful_is_found_done_each_time(all_are_large, tmp_path):
    start, data, options = network(), pictures(6, 40), {"method": "skindeep", "steps": 1, "out": tmp_path}
    first = skindeep.train(start, data, config={"careful": False}, **options)
    for name in ("run.json", ".request.json"):
        content = json.loads((tmp_path / name).read_text())
        content["settings"] = {key: value for key, value in content["settings"].items() if value is not None}
        (tmp_path / name).write_text(json.dumps(content))
    for _ in range(2):
        assert torch.equal(weights(skindeep.train(start, data, **options).model), weights(first.model))


def test_trivialaugment_is_torchvisions_and_leaves_the_global_generator():
    images, state = noise(12, 3, 9, 11), torch.get_rng_state()
    found = trivially_augmented(images, draws(12))
    assert torch.equal(state, torch.get_rng_state())
    for image, changed, seed in zip(images, found, draws(12).integers(1 << 24).tolist(), strict=True):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            assert torch.equal(changed, v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)(image))


def changed_by(spec, images, unlabelled=0):
    classifier, recipe = make_loop().trainer.classifier, parse_method(spec).careful()
    context = Context(classifier, draws(len(images)), autocast(CPU, "fp32"), unlabelled=unlabelled)
    return classifier.denormalize(recipe.augment(recipe.restage(classifier.normalize(images), context), context))


def test_the_patch_is_the_neighbors_and_the_rest_stays():
    images = noise(4, 3, 16, 20)
    expected = images.clone()
    expected[..., :4, 10:] = images.roll(1, 0)[..., :4, 10:]
    torch.testing.assert_close(changed_by("cure:color=false,texture=false,patch=0-0.5-0.25-1", images), expected)


def test_the_same_fourth_is_spared_by_every_change():
    images = noise(8, 3, 16, 16)
    changed = changed_by("cure:border=true,light=true,spare=true", images)
    assert ((changed - images).abs().amax((1, 2, 3)) < 1e-5).tolist() == [False, False, False, True] * 2


def test_the_spared_fourth_is_neither_cropped_nor_turned():
    trainer = make_loop(method="cure:light=true,spare=true", crop=0.3, turn=True).trainer
    pixels, _, rows = next(trainer.store.fetch([np.arange(8)]))
    moved = trainer.objective.staged(pixels, rows, draws(8))[0] != trainer.objective.inputs(pixels, rows)
    assert moved.flatten(1).any(1).tolist() == [True, True, True, False] * 2


def test_unlabelled_images_lend_their_scenes_and_keep_their_own():
    images = torch.full((12, 3, 32, 32), 0.5)
    images[:9, :, 8:24, 8:24] = 0.9
    images[9:] = torch.tensor([0.1, 0.6, 0.1]).view(3, 1, 1)
    changed = changed_by("cure:color=false,texture=false,border=true", images, unlabelled=3)
    torch.testing.assert_close(changed[9:], images[9:])
    assert changed[:9, :, 0].mean((0, 2)).argmax() == 1 and (changed[:9, :, 0] != 0.5).all()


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


def test_a_backdrop_is_replaced_and_its_object_stays():
    images = torch.tensor([0.9, 0.1, 0.1]).view(3, 1, 1).repeat(2, 1, 48, 48)
    images[1] = images[1].roll(2, 0)
    images[..., 12:36, 12:36] = torch.tensor([0.1, 0.6, 0.1]).view(3, 1, 1)
    same = (changed_by("cure:color=false,texture=false,border=true", images) - images).abs().amax(1) < 1e-5
    assert same[:, 14:34, 14:34].all() and not same[:, :10].any() and not same[:, :, 38:].any()


def test_masks_reach_the_swap_before_any_crop_or_flip(tmp_path):
    masks = np.zeros((6, 16, 19), np.uint8)
    masks[:, 2:8, 1:6] = 255
    images = np.where(masks[..., None] > 0, 255, 20 * np.arange(6)[:, None, None, None]).repeat(3, 3).astype(np.uint8)
    np.savez(tmp_path / "a.npz", images=images, labels=np.arange(6) % 3, masks=masks)
    method = "cure:color=false,texture=false,background=true"
    trainer = make_loop(data=f"{tmp_path}/a.npz#mask=masks", method=method, flip=True).trainer
    pixels, _, rows = next(trainer.store.fetch([np.arange(6)]))
    shown = trainer.classifier.denormalize(trainer.objective.staged(pixels, rows, draws(6))[0]).mul(255).round()
    assert (shown == 255).sum((1, 2, 3)).tolist() == [90] * 6
    assert shown[:, 0, -1, 9].tolist() == [100, 0, 20, 40, 60, 80]
    with pytest.raises(skindeep.InputError, match="needs masks"):
        make_loop(method=method)


@pytest.mark.parametrize(
    "spec", ["skindeep", "cure:color=false,border=true,grain=true,cast=true,light=true,resurface=true"]
)
def test_gray_images_stay_gray(spec):
    images = noise(8, 1, 24, 24).expand(-1, 3, -1, -1)
    changed = changed_by(spec, images)
    assert (changed - changed[:, :1]).abs().max() < 1e-4 and (changed - images).abs().mean() > 0.05


def test_a_cast_is_the_donors_means_and_contrast():
    images, donors = noise(2, 3, 8, 8), noise(4, 3, 8, 8)[2:] * 0.3 + noise(2, 3, 1, 1)
    swapped = scene.swap_cast(images, donors)
    torch.testing.assert_close(swapped.mean((2, 3)), donors.mean((2, 3)))
    torch.testing.assert_close(swapped.var((2, 3)).mean(1), donors.var((2, 3)).mean(1))
    assert np.corrcoef(swapped[0, 0].flatten(), images[0, 0].flatten())[0, 1] == pytest.approx(1)


def test_a_larger_image_is_changed_at_the_reference_size():
    sizes = []
    changed = scene.at_reference_size(
        lambda small, _: sizes.append(small.shape[2:]) or 1 - small, torch.zeros(1, 1, 224, 300), draws(1)
    )
    assert sizes == [(112, 150)] and torch.allclose(changed, torch.ones(1, 1, 224, 300))


@pytest.mark.parametrize("probability", [0, 0.4])
def test_sparing_the_other_images_changes_no_value_and_no_later_draw(probability):
    images, change, some, every = noise(9, 3, 12, 12), skindeep.Resurface(warp=False).transform, draws(9), draws(9)
    expected = torch.where(every.chance(probability), change(images, every), images)
    torch.testing.assert_close(by_chance(probability, change, images, some), expected, atol=1e-4, rtol=0)
    assert torch.equal(some.uniform(), every.uniform())
