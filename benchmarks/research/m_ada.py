"""Which difference from Qiao et al.'s code matters to M-ADA: a fractional factorial design, a run for each corner."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, product
from statistics import mean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, cross_entropy, mse_loss, softplus

from benchmarks.research.common import data, print_table, run_jobs
from benchmarks.research.digits import TARGETS, on_targets
from skindeep.core.hardware import pick_device, true_float32
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.methods import METHODS
from skindeep.learn.methods.base import Context, Loss
from skindeep.learn.methods.m_ada import MAda, _discrepancy
from skindeep.learn.ranks import Ranks
from skindeep.models.classifier import Classifier
from skindeep.workflows.train import Plan, prepare

FACTORS = ("term", "inputs", "unbounded", "adversarial", "second_order", "shrinking")
CORNERS = ["".join(map(str, (a, b, c, d, a ^ b ^ c, b ^ c ^ d))) for a, b, c, d in product((0, 1), repeat=4)]
STEPS, TESTED_AT = 5000, range(3000, 5001, 250)


@dataclass
class Variant(MAda):
    term: bool = False
    unbounded: bool = False
    adversarial: bool = False
    second_order: bool = False
    shrinking: bool = False

    def _encoder(self, images: Tensor) -> Callable[[Tensor], Tensor]:
        device, flat = images.device, images.flatten(1)
        encode = nn.Sequential(nn.Linear(3072, 400), nn.ReLU(), nn.Linear(400, 20)).to(device)
        decode = nn.Sequential(nn.Linear(20, 400), nn.ReLU(), nn.Linear(400, 3072), nn.Sigmoid()).to(device)
        critic = nn.Sequential(nn.Linear(20, 128), nn.ReLU(), nn.Linear(128, 1)).to(device)
        own, critics = [*encode.parameters(), *decode.parameters()], list(critic.parameters())
        optimizer = torch.optim.Adam(own + critics, 1e-3, fused=True, capturable=images.is_cuda)

        def step(rows: Tensor) -> Tensor:
            optimizer.zero_grad()
            batch = flat.index_select(0, rows)
            codes = encode(batch)
            if self.adversarial:
                prior = torch.randn_like(codes)
                density = -0.5 * (prior.square().sum(1, keepdim=True) + 20 * np.log(2 * np.pi))
                real, fake = critic(prior) + density, critic(codes) + density
                (softplus(-real) + softplus(fake)).mean().backward(inputs=critics, retain_graph=True)
                loss = binary_cross_entropy(decode(codes), batch.clamp(0, 1), reduction="sum")
                loss = loss + 100 * softplus(-fake).mean()
            else:
                loss = mse_loss(decode(codes), batch) + 0.1 * _discrepancy(codes)
            loss.backward(inputs=own)
            optimizer.step()
            return loss.detach()

        run = Graphed(step, torch.Generator(device)) if images.is_cuda else step
        steps = 20 * len(flat) // 32 if self.adversarial else self.encoder_steps
        for rows in torch.randint(len(flat), (steps, 32), device=device):
            run(rows)
        return lambda images: decode(encode(images.flatten(1)))

    def run_round(self, step: int, classifier: Classifier, batches: Iterator[tuple[Tensor, Tensor]]) -> None:
        bank, number, start = self._bank, step // self.every, int(self._bank.filled)
        inputs, labels = map(torch.cat, zip(*islice(batches, self._images // 32), strict=True))
        real = classifier.denormalize(inputs)
        images, labels = self.blend(real, labels, torch.rand(len(labels), 2, device=labels.device))
        latest = bank.images[self._last : start].float() if start else real
        reconstruct, self._last = self._encoder(latest if self.shrinking else images), start
        count = len(images) // number if self.shrinking else len(images)
        for part, truth in zip(images[:count].split(1024), labels[:count].split(1024), strict=True):
            with torch.no_grad():
                origin, rebuilt = classifier.features(part)[0], reconstruct(part)
            for _ in range(self.ascents):
                hidden, logits = classifier.features(part := part.detach().requires_grad_())
                bonus = mse_loss(reconstruct(part), rebuilt if self.term else part.flatten(1))
                gain = cross_entropy(logits, truth) - self.gamma * mse_loss(hidden, origin) + self.beta * bonus
                part = part.detach() + torch.autograd.grad(gain * len(truth) / 32, part)[0]
                part = part if self.unbounded else part.clamp(0, 1)
            bank.images[start : start + len(part)], bank.labels[start : start + len(part)] = part, truth
            start += len(part)
        bank.filled.fill_(start)

    def loss(self, inner: Loss, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        if not self.second_order:
            return super().loss(inner, inputs, labels, context)
        classifier, loss = context.classifier, inner(inputs, labels)
        weights = dict(classifier.network.named_parameters())
        gradients = torch.autograd.grad(loss, list(weights.values()), create_graph=True)
        stepped = {name: w - self.inner_lr * g for (name, w), g in zip(weights.items(), gradients, strict=True)}
        (images, truth), started = self._bank.pick(context.draws.uniform()), self._bank.filled > 0
        fakes = torch.where(started, classifier.normalize(images), inputs)
        return loss + inner(fakes, torch.where(started, truth, labels), weights=stepped)


@true_float32()
def experiment(corner: str) -> dict[str, float]:
    METHODS["m-ada"], theirs = Variant, {name: digit == "1" for name, digit in zip(FACTORS, corner, strict=True)}
    options = ModelOptions(mean=0, std=1) if theirs.pop("inputs") else ModelOptions()
    method = "m-ada:" + ",".join(f"{name}={str(on).lower()}" for name, on in theirs.items())
    settings = {"method": method, "steps": STEPS, "seed": int(corner, 2), "average": 0}
    plan = Plan("digits", [open_data(data("mnist-train-10k.parquet"))], settings, options)
    loop, found = prepare(plan, pick_device(None), Ranks()).loop, []
    while loop.trainer.step < STEPS:
        loop.take_step()
        if loop.trainer.step in TESTED_AT:
            found.append(on_targets(loop.trainer.classifier))
    return dict(zip(TARGETS, np.mean(found, 0).tolist(), strict=True))


if __name__ == "__main__":
    runs = {job[0]: [*run.values(), mean(run.values())] for job, run in run_jobs(experiment, [*zip(CORNERS)]).items()}
    print_table(["Corner", *TARGETS, "Mean"], [[c, *(f"{100 * x:.1f}" for x in run)] for c, run in runs.items()])
    design = np.array([[1, *map(int, corner)] for corner in runs])
    effects = 100 * np.linalg.lstsq(design, np.array(list(runs.values())))[0]
    print_table(
        ["Effect", *TARGETS, "Mean"], [[n, *e.round(1)] for n, e in zip(("base", *FACTORS), effects, strict=True)]
    )
