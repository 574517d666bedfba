from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy

import skindeep
from skindeep.learn import store
from skindeep.learn.sampling import batch_indices
from skindeep.learn.settings import Settings
from tests.learn.tiny import make_loop, network, pictures, weights
from tests.measure import known


def floats(data):
    return torch.stack([image for image, _ in data]) / 255


@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("sgd", torch.optim.SGD, {"momentum": 0.8, "nesterov": True}),
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
    ],
)
def test_plain_training_equals_a_loop_written_by_hand(name, kind, options):
    model, data = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh(), nn.Flatten(), nn.Linear(784, 3)), pictures()
    options = options | {"lr": 0.003, "weight_decay": 0.1}
    found = make_loop(model, method="erm", optimizer=name, **options).run().network
    optimizer, labels = kind(model.parameters(), **options), torch.arange(48) % 3
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 8)
    for step in range(8):
        rows = batch_indices(0, step, 8, 48)
        optimizer.zero_grad()
        cross_entropy(model(floats(data)[rows]), labels[rows]).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(weights(found), weights(model), atol=1e-4, rtol=0)


@given(st.integers(1, 20), st.integers(1, 30))
def test_each_epoch_shows_each_image_once(size, count):
    shown = np.concatenate([batch_indices(0, step, size, count) for step in range(count)])
    assert (np.sort(shown.reshape(size, count)) == np.arange(count)).all()


def test_the_order_differs_between_epochs_and_seeds():
    assert len({tuple(batch_indices(seed, step, 20, 20)) for seed in range(3) for step in range(3)}) == 9


def test_no_two_steps_or_seeds_repeat_a_kernel():
    seen, same = [], [(pictures()[0][0], label) for label in range(3)]
    for seed in range(2):
        loop = make_loop(data=same, seed=seed, recalibrate=False)
        loop.trainer.classifier.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].clone()))
        loop.run()
    assert len(torch.stack(seen).unique(dim=0)) == 2 * 8 * 8 * 3


def test_the_schedules():
    stepped = Settings(steps=10, lr=1, schedule="step", milestones=(0.5, 0.8), warmup=2, warmup_lr=0.3)
    assert list(map(stepped.rate, range(10))) == pytest.approx([0.3] * 2 + [1] * 3 + [0.1] * 3 + [0.01] * 2)
    assert list(map(Settings(steps=6, lr=1, warmup=4).rate, range(6))) == pytest.approx([0.25, 0.5, 0.75, 1, 1, 0.5])


def test_the_digits_network_defaults_to_the_published_protocol():
    loop = make_loop("digits", steps=None, batch_size=None)
    found = loop.trainer.settings
    assert (found.optimizer, found.batch_size, found.steps, found.weight_decay) == ("adam", 32, 10_000, 0)
    assert (found.method, found.rate(0), found.rate(9999)) == ("randconv", 1e-4, 1e-4)


def test_filters_train_on_the_union_of_filtered_copies():
    loop, seen = make_loop(method="erm", filters=["clean", "radial:f=0.2"], steps=None, epochs=1), []
    loop.trainer.classifier.network.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[0].clone()))
    assert "low-pass" in loop.run().history.perturbs
    images = floats(pictures())
    expected = torch.cat([images, torch.from_numpy(known.low_pass(images.numpy(), 0.2)).float()])
    distances = torch.cdist(torch.stack(seen).flatten(1), expected.flatten(1), p=float("inf"))
    assert len(seen) == 96 and distances.amin(0).max() < 1e-5


def test_batch_norm_is_recalibrated_on_clean_images():
    model = make_loop(method="randconv", batch_size=48).run()
    features = model.network[0](floats(pictures())).detach()
    torch.testing.assert_close(model.network[1].running_mean, features.mean((0, 2, 3)))
    torch.testing.assert_close(model.network[1].running_var, features.var((0, 2, 3)))
    assert model.network[1].momentum == 0.1


def test_the_average_trails_the_weights():
    trainer = make_loop(method="erm", average=0.1, steps=20, lr=0.05).trainer
    expected = 0
    for step in range(20):
        trainer.advance()
        expected += (trainer.classifier.network[0].weight.detach() - expected) / min(1 + step / 10, 2)
    torch.testing.assert_close(trainer.snapshot().network[0].weight, expected)


class MasksLastClass(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("ceiling", torch.tensor([torch.inf, torch.inf, -1.0]))

    def forward(self, logits):
        return logits.minimum(self.ceiling)


@pytest.mark.parametrize("blend", ["average", "keep_start"])
def test_an_infinite_buffer_survives_a_blend_of_weights(blend):
    found = make_loop(nn.Sequential(*network(), MasksLastClass()), method="erm", **{blend: 0.3}).run().network
    assert found[-1].ceiling.tolist() == [torch.inf, torch.inf, -1.0]


@pytest.mark.parametrize("resumed", [False, True])
def test_keep_start_blends_the_delivered_weights_and_leaves_the_course_alone(resumed):
    plain, blended = (make_loop(method="erm", lr=0.05, keep_start=share) for share in (0.0, 0.3))
    start = deepcopy(plain.trainer.classifier.state_dict())
    end = plain.run().state_dict()
    if resumed:
        blended.trainer.load_state_dict(plain.trainer.state_dict())
    for name, value in blended.run().state_dict().items():
        torch.testing.assert_close(value, 0.3 * start[name] + 0.7 * end[name] if value.ndim else end[name])


def test_data_too_large_to_hold_gives_the_same_weights(monkeypatch):
    held = make_loop()
    monkeypatch.setattr(store, "HOLD_BYTES", 0)
    streamed = make_loop()
    assert held.trainer.store.held is not None and streamed.trainer.store.held is None
    assert torch.equal(weights(held.run()), weights(streamed.run()))


def test_validation_keeps_the_best_weights_and_leaves_the_course_alone():
    wrong = [(image, (label + 1) % 3) for image, label in pictures(seed=1)]
    options = {"method": "erm", "steps": 40, "lr": 0.01, "warmup": 20, "recalibrate": True}
    loop, unwatched = make_loop(val=wrong, val_every=1, **options), make_loop(**options)
    model, accuracies = loop.run(), [entry["val_accuracy"] for entry in loop.metrics]
    assert skindeep.audit(model, wrong, probes=[]).to_dict()["clean"]["accuracy"] == max(accuracies) > accuracies[-1]
    assert torch.equal(weights(loop.trainer.snapshot()), weights(unwatched.run()))


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_momentum_without_gradient_ends_at_zero_and_is_never_subnormal(optimizer):
    trainer = make_loop(steps=900, batch_size=2, method="erm", optimizer=optimizer, weight_decay=0).trainer
    trainer.advance()
    dead, *_, alive = trainer.classifier.parameters()
    dead.register_hook(torch.zeros_like)
    key = "exp_avg" if optimizer == "adam" else "momentum_buffer"
    faded, kept = (trainer.optimizer.state[weight][key] for weight in (dead, alive))
    assert faded.any()
    while trainer.step < 900:
        trainer.advance()
        assert not ((faded != 0) & (faded.abs() < torch.finfo().tiny)).any()
    assert not faded.any() and kept.any()


class KeepsNormInEval(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)
        self[1].eval()
        return self


@pytest.mark.parametrize("way", ["train", "eval", "requires_grad", "momentum", None])
def test_a_frozen_batch_norm_keeps_its_statistics_and_the_others_learn(way):
    model = (KeepsNormInEval if way == "train" else nn.Sequential)(*network()[:3], nn.BatchNorm2d(6), *network()[3:])
    model[1].running_mean.fill_(0.25)
    model[1].train(way != "eval").requires_grad_(way != "requires_grad")
    model[1].momentum = 0 if way == "momentum" else 0.1
    method = "randconv+gud:rounds=1,every=2,ascents=1"
    found = make_loop(model, method=method, steps=4, average=0.5, keep_start=0.3).run().network
    kept = bool((found[1].running_mean == 0.25).all() and (found[1].running_var == 1).all())
    assert kept == (way is not None) and found[3].running_mean.any()


def test_a_batch_of_many_epochs_is_those_epochs_in_a_row():
    assert (batch_indices(0, 1, 50, 3) == np.concatenate([batch_indices(0, s, 1, 3) for s in range(50, 100)])).all()
