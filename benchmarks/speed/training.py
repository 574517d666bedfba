"""Steps of training, data loading included."""

import random
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset
from torchvision.models import resnet18

from benchmarks.speed import inputs, plain
from benchmarks.speed.limits import fastest_step
from benchmarks.speed.table import Row
from benchmarks.speed.timing import Bench, Timing
from skindeep.core.hardware import autocast, pick_precision, true_float32
from skindeep.core.options import ModelOptions
from skindeep.data.imageset import open_data
from skindeep.learn import store
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.loop import Loop
from skindeep.learn.methods.base import Context
from skindeep.learn.ranks import Ranks
from skindeep.learn.sampling import batch_indices
from skindeep.learn.trainer import Trainer
from skindeep.transforms.base import Draws
from skindeep.workflows.train import Plan, prepare

# Reading the data and building the model happen once. That time is spread over a run of the published length.
RUN_STEPS = 10_000


@dataclass
class Contest:
    """Training runs that advance in turns: ours, the plain way and the limit, at each precision."""

    bench: Bench
    model: str
    data: Path
    batch_size: int
    side: int

    def run(self, network: nn.Module, dataset: Dataset, precisions: list[str], steps: int, rounds: int) -> None:
        self.loops, self.plains, set_up, rivals = {}, {}, {}, {}
        for precision in precisions:
            started = perf_counter()
            loop = self.loops[precision] = self._prepare(precision)
            set_up["ours", precision] = perf_counter() - started
            bare, device = deepcopy(loop.trainer.classifier.network).train(), self.bench.device
            self.plains[precision] = plain.Training(deepcopy(network), dataset, self.batch_size, device, precision)
            rivals["ours", precision] = true_float32()(loop.take_step)
            rivals["plain", precision] = self.plains[precision].step
            rivals["limit", precision] = fastest_step(self.bench, bare, 3 * self.batch_size, self.side, precision)
        rivals["views", "fp32"] = _views_alone(loop.trainer)
        times = self.bench.race({key: partial(_repeat, step, steps) for key, step in rivals.items()}, rounds)
        self.times: dict[tuple[str, str], Timing] = {
            key: timing.scaled(1 / steps, set_up.get(key, 0) / RUN_STEPS) for key, timing in times.items()
        }

    def _prepare(self, precision: str) -> Loop:
        settings = {"steps": RUN_STEPS, "batch_size": self.batch_size, "precision": precision}
        settings |= {"optimizer": "adam", "lr": 1e-4, "weight_decay": 0.0, "schedule": "constant", "warmup": 0}
        options = ModelOptions(size=self.side, from_scratch=True)
        return prepare(Plan(self.model, [open_data(self.data)], settings, options), self.bench.device, Ranks())[0]

    def rows(self, work: str, agreement: Callable[[str, str], str] = lambda *_: "–") -> Iterator[Row]:
        """The fastest precision against the plain way's float32, then each at equal precision."""
        fastest = next(iter(self.loops))
        pairs = [(fastest, "fp32")] if "fp32" in self.loops else []
        for own, other in dict.fromkeys([*pairs, *((precision, precision) for precision in self.loops)]):
            ours, views = self.times["ours", own], self.times["views", "fp32"].median
            graphed = isinstance(update := self.loops[own].trainer.update, Graphed) and update.graph is not None
            yield Row(
                f"{work}, per step: {own if own == other else f'{own} against {other}'}",
                ours,
                self.times["plain", other],
                self.times["limit", own],
                agreement(own, other),
                f"loading and augmentation alone take {views / ours.median:.1%} of a step"
                + ("; replayed as a CUDA graph" if graphed else ""),
            )


def _repeat(step: Callable[[], object], times: int) -> None:
    for _ in range(times):
        step()


def _views_alone(trainer: Trainer) -> Callable[[], object]:
    """All of a step that comes before the network."""
    objective, size, device = trainer.objective, trainer.settings.batch_size, trainer.device
    batches = trainer.store.fetch(batch_indices(0, step, size, len(trainer.store)) for step in count())
    generator = torch.Generator(device)
    context = Context(trainer.classifier, Draws(size, device, generator), autocast(device, "fp32"))

    def views(pixels: Tensor, _: Tensor, indices: Tensor) -> Tensor:
        return objective.recipe.make_views(objective.inputs(pixels, indices), context)

    make = Graphed(views, generator) if isinstance(trainer.update, Graphed) else views
    return lambda: make(*next(batches))


def digits(bench: Bench) -> Iterator[Row]:
    random.seed(0)
    torch.manual_seed(0)
    train = inputs.digits(bench.folder, bench.pick(10_000, 10_000, 64), seed=0)
    test = plain.Digits(inputs.digits(bench.folder, bench.pick(1000, 1000, 20), seed=1))
    images, labels = torch.stack([test[row][0] for row in range(len(test))]).to(bench.device), test.labels
    contest = Contest(bench, "digits", train, 32, 32)
    precisions = list(dict.fromkeys([pick_precision("auto", bench.device, training=True), "fp32"]))
    contest.run(plain.digits_network(), plain.Digits(train), precisions, bench.pick(25, 120, 1), rounds=7)

    @torch.no_grad()
    def accuracies(own: str, other: str) -> str:
        trainer = contest.loops[own].trainer
        networks = (trainer.classifier.network, contest.plains[other].network)
        ours, theirs = ((network(images).argmax(1).cpu().numpy() == labels).mean() for network in networks)
        return f"held-out accuracy after {trainer.step} steps: {ours:.1%}, and {theirs:.1%} the plain way"

    yield from contest.rows("RandConv training on generated digits", accuracies)


def resnet_step(bench: Bench) -> Iterator[Row]:
    side, size = bench.pick(224, 224, 32), bench.pick(4, 64, 2)
    folder = inputs.photos(bench.folder, bench.pick(64, 2048, 10))
    precision = pick_precision("auto", bench.device, training=True)
    for source, room in (("held in memory", store.room_on), ("decoded at each step", lambda _: 0)):
        contest = Contest(bench, "torchvision:resnet18", folder, size, side)
        with patch.object(store, "room_on", room):
            contest.run(resnet18(num_classes=10), plain.photos(folder, side), [precision], bench.pick(2, 10, 1), 5)
        yield from contest.rows(f"RandConv training of ResNet-18, {size}×{side}², JPEGs {source}")


def fine_tuning(bench: Bench) -> Iterator[Row]:
    """The bare step too leaves BatchNorm's statistics and the first layer alone."""
    side, size, steps = bench.pick(112, 112, 40), bench.pick(32, 32, 2), bench.pick(4, 20, 1)
    precision = pick_precision("auto", bench.device, training=True)
    settings = {"method": "skindeep", "steps": RUN_STEPS, "batch_size": size, "fit_head": False, "lr": 1e-9}
    images = open_data(inputs.photos(bench.folder, bench.pick(160, 2048, 10)))
    plan = Plan(resnet18(num_classes=10), [images], settings, ModelOptions(size=side))
    loop = prepare(plan, bench.device, Ranks()).loop
    bare = fastest_step(bench, deepcopy(loop.trainer.classifier.network).eval(), size, side, precision)
    rivals = {"ours": true_float32()(loop.take_step), "limit": bare}
    times = bench.race({name: partial(_repeat, step, steps) for name, step in rivals.items()}, 9)
    yield Row(
        f"Fine-tuning ResNet-18 with --method skindeep, {size}×{side}², per step: {precision}",
        **{name: timing.scaled(1 / steps) for name, timing in times.items()},
        notes="loading, augmentation and the average of the weights",
    )
