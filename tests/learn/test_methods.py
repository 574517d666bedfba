from itertools import repeat

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.special import rel_entr, softmax
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d, cross_entropy

import skindeep
from skindeep.core.hardware import autocast
from skindeep.cues.changes import FILTER_CUES
from skindeep.learn.methods import METHODS, parse_method
from skindeep.learn.methods.base import Context, TrainingSize
from skindeep.learn.methods.m_ada import AutoEncoder, pooled
from skindeep.measure.probes import PROBES
from skindeep.transforms.base import Draws
from tests.learn.tiny import CPU, MODEL, UNGROUPED, make_loop, pictures, short_spec, weights

every = pytest.mark.parametrize(
    "method", [*map(short_spec, UNGROUPED), "randconv+multiaug", f"{short_spec('m-ada')}+par"]
)


def plain():
    """No BatchNorm or dropout, so that a loss can be worked out by hand."""
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Tanh(), nn.Flatten(), nn.Linear(4 * 7 * 7, 3))


class HeadFirst(nn.Module):
    """The last layer that it defines is as wide as its head."""

    def __init__(self):
        super().__init__()
        self.head, self.body = nn.Linear(3, 3), nn.Sequential(*plain(), nn.Tanh())

    def forward(self, images):
        return self.head(self.body(images))


class Step:
    """The parts of one step, with draws that can be repeated."""

    def __init__(self, method, model="plain"):
        self.trainer = make_loop(f"{__file__}:{model}", method=method).trainer
        self.recipe, self.classifier = self.trainer.objective.recipe, self.trainer.classifier
        self.network = self.classifier.network
        self.images, self.labels = self.trainer.store.held.permute(0, 3, 1, 2) / 255, self.trainer.store.truth

    def context(self):
        return Context(self.classifier, Draws(48, CPU, torch.Generator().manual_seed(0)), autocast(CPU, "fp32"))

    def views(self):
        return self.recipe.make_views(self.images, self.context()).split(48)

    def loss(self):
        return self.recipe.loss(self.images, self.labels, self.context())

    def gradient(self, loss):
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(self.network.parameters()))])


@every
def test_every_method_resumes_to_the_weights_of_an_unbroken_run(tmp_path, method):
    whole, stopped, resumed = (make_loop(method=method) for _ in range(3))
    start = weights(whole.trainer.classifier)
    for _ in range(4):
        stopped.take_step()
    stopped._save(tmp_path)
    resumed.folder = tmp_path
    resumed._resume()
    assert resumed.trainer.step == 4
    end = weights(whole.run())
    assert torch.equal(weights(resumed.run()), end) and end.isfinite().all() and not torch.equal(start, end)


@every
def test_every_method_trains_otherwise_than_plain_training(method):
    losses = [make_loop(method=spec) for spec in ("erm", method)]
    for loop in losses:
        loop.run()
    assert torch.equal(*(loop.trainer.losses for loop in losses)) == (method == "erm")


@every
def test_every_method_takes_oblong_gray_images_in_half_precision(method):
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 3))
    data = [(image[:1, :9, :14], label) for image, label in pictures(6)]
    run = skindeep.train(model, data, method=method, steps=4, batch_size=3, precision="bf16").to_dict()
    assert np.isfinite(run["result"]["loss"]) and run["preprocessing"]["channels"] == 1


@every
def test_every_method_that_alters_images_says_so_in_words_that_probes_know(method):
    step = Step(method)
    assert step.recipe.perturbs <= FILTER_CUES.union(*(probe.resembles for probe in PROBES.values()))
    assert bool(step.recipe.perturbs) == any(not torch.equal(view, step.images) for view in step.views())


def test_bare_randconv_has_the_stated_defaults():
    full = "randconv:mix=true,weight=1e+1,per_image=true,chain=false,sizes=1-3-5-7"
    assert parse_method("randconv").methods == parse_method(full).methods


@pytest.mark.parametrize("chain", [False, True])
def test_randconvs_loss_is_the_first_views_plus_lambda_times_the_mean_divergence(chain):
    step, augment = (
        Step(f"randconv:weight=5,chain={chain}"),
        skindeep.RandConv(generator=torch.Generator().manual_seed(0)),
    )
    if chain:
        first = augment(step.images)
        views = [first, augment(first), augment(first)]
    else:
        views = augment(torch.cat([step.images] * 3)).chunk(3)
    shares = softmax([step.network(view).detach().double().numpy() for view in views], axis=2)
    expected = -np.log(shares[0, range(48), step.labels]).mean() + 5 * rel_entr(shares, shares.mean(0)).sum(2).mean()
    assert step.loss().item() == pytest.approx(expected, rel=1e-5)


def test_pro_randconv_is_supervised_on_the_image_and_its_copy():
    step = Step("pro-randconv")
    copy = skindeep.ProRandConv(offset=0.2, generator=torch.Generator().manual_seed(0))(step.images)
    expected = sum(cross_entropy(step.network(view), step.labels) for view in (step.images, copy)) / 2
    torch.testing.assert_close(step.loss(), expected)


def test_methods_apply_from_left_to_right():
    for spec, gray in (("randconv+greyscale:p=1", True), ("greyscale:p=1+randconv", False)):
        assert [torch.allclose(view[:, 0], view[:, 1]) for view in Step(spec).views()] == [gray] * 3


def test_bandpass_is_the_published_kernel_on_half_of_the_images():
    step, kernel = Step("bandpass"), np.array([[[0, -0.097, 0], [-0.097, -0.318, -0.097], [0, -0.097, 0]]])
    changed = [pair for pair in zip(step.images, step.views()[0], strict=True) if not torch.equal(*pair)]
    assert 16 <= len(changed) <= 32
    for image, view in changed:
        edges = ndimage.correlate(image.numpy(), kernel, mode="constant")
        np.testing.assert_allclose(view, (edges - edges.mean()) / edges.std(), atol=0.01)


def test_par_trains_its_adversary_and_the_features_against_it():
    step = Step("par:weight=0.5")
    (adversary,) = step.trainer.objective.extras
    local = cross_entropy(adversary(step.network[:2](step.images)), step.labels[:, None, None].expand(-1, 7, 7))
    own = torch.autograd.grad(local, adversary.weight, retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(step.loss(), adversary.weight), own)
    expected = step.gradient(cross_entropy(step.network(step.images), step.labels) - 0.5 * local)
    torch.testing.assert_close(step.gradient(step.loss()), expected)


@pytest.mark.parametrize("model", ["plain", "HeadFirst"])
def test_guds_images_ascend_the_loss_less_the_distance_in_features(model):
    step = Step("gud:rounds=1,ascents=3,gamma=2", model)
    body = step.network[:-1] if model == "plain" else step.network.body
    start, labels = step.images[:32], step.labels[:32]
    step.recipe.methods[0].run_round(100, step.classifier, iter([(start, labels)] * 2))
    images, origin = start.clone(), body(start).detach()
    for _ in range(3):
        distance = (body(images.requires_grad_()) - origin).square().mean()
        (slope,) = torch.autograd.grad(cross_entropy(step.network(images), labels) - 2 * distance, images)
        images = (images.detach() + slope).clamp(0, 1)
    (bank,) = step.trainer.objective.extras
    assert bank.filled == 48 and torch.equal(bank.labels[:32], labels)
    assert (bank.images[:32] - images.half()).abs().mean() < 0.01 * (images - start).abs().mean()


def test_gud_has_its_papers_six_rounds():
    assert list(filter(METHODS["gud"]().is_due, range(2000))) == [100, 200, 300, 400, 500, 600]


def test_m_adas_images_ascend_the_distance_between_reconstructions_and_leave_the_range():
    step = Step("m-ada:ascents=4,gamma=0,beta=1e6,encoder_steps=0")
    start, labels = step.images[:32], step.labels[:32]
    torch.manual_seed(0)
    step.recipe.methods[0].run_round(100, step.classifier, iter([(start, labels)] * 3))
    torch.manual_seed(0)
    encoder, images = AutoEncoder(3), start.clone()
    for _ in range(4):
        distance = (encoder(images.requires_grad_()) - encoder(start)).square().mean()
        images = (
            images.detach()
            + torch.autograd.grad(cross_entropy(step.network(images), labels) + 1e6 * distance, images)[0]
        )
    (bank,) = step.trainer.objective.extras
    assert (bank.images[:32] - images.half()).abs().mean() < 0.01 * (images - start).abs().mean()
    assert bank.images.min() < 0


def test_m_adas_rounds_shrink_and_each_encoder_gets_twenty_epochs_of_the_round_before(monkeypatch):
    step, fitted, ends = Step("m-ada:ascents=1"), [], []
    (bank,) = step.trainer.objective.extras
    monkeypatch.setattr(AutoEncoder, "fit", lambda _, batches: fitted.append(torch.cat(list(batches))))
    for due in (100, 200, 300):
        step.recipe.methods[0].run_round(due, step.classifier, repeat((step.images[:16], step.labels[:16])))
        ends.append(int(bank.filled))
    assert ends == [48, 48 + 24, 48 + 24 + 16] and list(map(len, fitted)) == [960, 960, 480]
    for images, source in zip(fitted, (step.images, bank.images[:48], bank.images[48:72]), strict=True):
        assert (images[:, None] == source).flatten(2).all(2).any(1).all()


@pytest.mark.parametrize("other", sorted(set(UNGROUPED) - {"m-ada"}))
def test_other_methods_take_m_adas_images_though_they_leave_the_range(other):
    step = Step(f"m-ada+{other}")
    bank = step.trainer.objective.extras[0]
    bank.images.uniform_(-3, 3, generator=torch.Generator().manual_seed(0))
    bank.filled.fill_(len(bank.images))
    assert step.loss().isfinite()


def test_m_ada_scores_adversarial_images_after_a_trial_step_on_real_ones():
    step = Step("m-ada:inner_lr=0.1")
    (bank,), fake = step.trainer.objective.extras, torch.rand(1, 3, 16, 16).half()
    bank.images[0], bank.labels[0], bank.filled[()] = fake, 2, 1
    found, real = step.loss().item(), cross_entropy(step.network(step.images), step.labels)
    real.backward()
    torch.optim.SGD(step.network.parameters(), 0.1).step()
    assert found == pytest.approx(
        (real + cross_entropy(step.network(fake.float()), torch.tensor([2]))).item(), rel=1e-5
    )


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("randconv:keep=0.5", "mix=false"),
        ("randconv:sizes=2", "odd"),
        ("randconv:weight=-1", "at least 0"),
        ("randconv+grayscale", "Did you mean 'greyscale'"),
        ("gud:every=0", "at least 1"),
        ("gud:rounds=1000000000000", "rounds may be at most"),
        ("m-ada:encoder_steps=-1", "encoder_steps must be at least 0"),
        ("par:weight=1e308", "weight may be at most"),
        ("pro-randconv:offset=1e308", "offset may be at most"),
        pytest.param("erm+" * 3000 + "erm", "At most 32", id="endless"),
        ("group-dro", "needs --group"),
        ("group-dro+gud", "belong to no group"),
        ("m-ada+group-dro", "belong to no group"),
        ("group-dro+group-dro", "only once"),
        ("head+par", "only augmentations"),
    ],
)
def test_a_bad_method_names_its_fault(spec, message):
    with pytest.raises(skindeep.InputError, match=message):
        skindeep.train(MODEL, pictures(), method=spec)


@pytest.mark.parametrize("first", METHODS)
def test_every_pair_of_methods_gives_each_loss_the_labels_of_its_images(monkeypatch, first):
    """Each image is filled with its label, so augmentations are switched off."""
    labels, asked = torch.arange(12) % 3, []
    images = (labels / 2).view(-1, 1, 1, 1).expand(-1, 3, 16, 16)
    classifier = Step("erm").classifier
    shown = []
    classifier.network.register_forward_pre_hook(lambda _, inputs: shown.append((inputs[0][:, 0, 0, 0] * 2).round()))

    def spy(scores, targets, **options):
        asked.append((len(shown), targets))
        return cross_entropy(scores, targets, **options)

    for module in ("recipe", "par"):
        monkeypatch.setattr(f"skindeep.learn.methods.{module}.cross_entropy", spy)
    for method in METHODS.values():
        monkeypatch.setattr(method, "augment", lambda _, inputs, context: inputs)
    for second in METHODS:
        if "group-dro" in (first, second) and {first, second} <= {"group-dro", "gud", "m-ada"}:
            continue
        if "head" in (first, second) and {first, second} & {"group-dro", "gud", "m-ada", "par"}:
            continue
        recipe = parse_method(f"{first}+{second}")
        for state in [method.attach(classifier, TrainingSize(12, 3)) for method in recipe.methods]:
            if hasattr(state, "filled"):
                state.labels.copy_(torch.arange(len(state.labels)) % 3)
                state.images.copy_((state.labels / 2).view(-1, 1, 1, 1))
                state.filled.fill_(len(state.labels))
        shown.clear()
        asked.clear()
        draws = Draws(12, CPU, torch.Generator().manual_seed(0))
        recipe.loss(images, labels, Context(classifier, draws, autocast(CPU, "fp32"), labels)).backward()
        assert asked
        for passes, targets in asked:
            # PAR has 7×7 targets for each image of the first pass that it hears.
            is_local = len(targets) % 49 == 0
            targets, candidates = (targets[::49], shown[:passes]) if is_local else (targets, [shown[passes - 1]])
            assert any(torch.equal(targets, seen[: len(targets)].long()) for seen in candidates), (first, second)


@pytest.mark.parametrize("shape", [(32, 32), (28, 45), (9, 64), (1, 100)])
def test_m_adas_pooling_equals_torchs(shape):
    images = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(pooled(images, 32), adaptive_avg_pool2d(images, 32))


def test_a_run_too_short_for_a_round_says_so():
    run = skindeep.train(MODEL, pictures(), method="gud", steps=2).to_dict()
    assert "before gud makes any image" in run["warnings"][0]
