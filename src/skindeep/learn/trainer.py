"""One step of training, and the state that it changes."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.core.errors import require
from skindeep.core.hardware import autocast, derive_seed, seed_globally, seeded
from skindeep.core.messages import progress
from skindeep.learn.batch_norm import first_weights, frozen_norms, recalibrate
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.guidance import Guidance
from skindeep.learn.head import fit_head
from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.objective import Objective
from skindeep.learn.sampling import EvenSampler, batch_indices
from skindeep.learn.settings import MAX_BATCH_VALUES
from skindeep.learn.store import Fetched
from skindeep.models.classifier import Classifier
from skindeep.transforms.base import Draws

_RECALIBRATION_IMAGES = 2048
# A momentum this small moves no weight, and at a decay of 0.9 cannot become subnormal before the next sweep.
_FADED, _SWEEP_EVERY = 1e-25, 100
_MAX_HEAD_VALUES = 1 << 30  # the features and scores of all images


class Trainer:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.store, self.device, self.step = objective, objective.store, objective.store.device, 0
        self.classifier, self.settings, self.ranks = objective.classifier, objective.settings, objective.ranks
        classifier, recipe, settings, ranks = self.classifier, objective.recipe, self.settings, self.ranks
        require(
            settings.batch_size % ranks.world == 0,
            f"--batch-size counts the images of all processes, so it must be a multiple of {ranks.world}.",
        )
        require(
            objective.guidance is None or settings.batch_size >= 2 * ranks.world,
            "--site, --unlabelled and --teacher need a --batch-size of at least 2 for each process.",
        )
        most = MAX_BATCH_VALUES // (recipe.views.count * math.prod(classifier.preprocess.shape)) * ranks.world
        require(
            settings.batch_size <= most,
            f"With this method and size of image, --batch-size may be at most {most:,}, found {settings.batch_size:,}.",
        )
        keeps_norms = settings.careful and not (objective.guidance and objective.guidance.moves_norms)
        self.frozen = frozen_norms(classifier, every=keeps_norms or recipe.head_only)
        self._sample = EvenSampler(objective.cells.of_image) if recipe.samples_evenly else batch_indices
        self._kept = first_weights(classifier) if settings.careful else []
        self._kept = _backbone(classifier) if recipe.head_only else self._kept
        for name in self._kept:
            classifier.network.get_parameter(name).requires_grad = False
        self._weights = [weight for weight in self.objective.parameters() if weight.requires_grad]
        require(self._weights, f"{classifier.name} has no weights to train.")
        self.average = deepcopy(classifier) if settings.average else None
        self.losses = torch.zeros(settings.length, device=self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=objective.precision == "fp16")

        # A recorded graph reads the rate and the averaging weight from tensors.
        # It would freeze any Python logic in the user's own `forward`, so for those it is opt-in.
        is_stock = classifier.architecture["kind"] in ("built-in", "timm", "torchvision")
        use_graph = (is_stock if settings.cuda_graph is None else settings.cuda_graph) and not self.graph_obstacle()
        self._rate = torch.tensor(settings.lr, device=self.device) if use_graph else None
        self._blend = torch.ones((), device=self.device)
        self.optimizer = self._make_optimizer()
        self._forward: nn.Module = self.objective
        if ranks.world > 1:
            with warnings.catch_warnings():
                # Its successor, forward_sync_buffers, is missing from torch 2.11.
                warnings.filterwarnings("ignore", "`broadcast_buffers` is deprecated")
                self._forward = nn.parallel.DistributedDataParallel(
                    self.objective, broadcast_buffers=False, find_unused_parameters=True
                )
        # A mask or a bound may be infinite, and any blend of that is NaN.
        self._is_finite = [bool(tensor.isfinite().all()) for tensor in _floats(classifier)]
        self._start = [tensor.clone() for tensor in self._blended(classifier)] if settings.keep_start else None
        self.update: Callable[..., Tensor] = (
            Graphed(self._update, self.objective.generator, bool(settings.cuda_graph)) if use_graph else self._update
        )
        self._with_rounds: list[Guidance | AdversarialMethod] = [
            *filter(None, [objective.guidance]),
            *recipe.with_rounds,
        ]
        self._feed: Iterator[Fetched] | None = None

    def graph_obstacle(self) -> str | None:
        recipe = self.objective.recipe
        needs_masks = recipe.needs_masks or recipe.needs_marks
        needs_host = not recipe.suits_graph or needs_masks or self.objective.guidance is not None
        causes = {
            f"the device is {self.device.type}, and no CUDA GPU": self.device.type != "cuda",
            "the run has several processes": self.ranks.world > 1,
            "fp16 rescales its loss between steps, which bf16 need not": self.objective.precision == "fp16",
            "its method, --unlabelled, --teacher or masks need the host in each step": needs_host,
            "the images are too many to be held on the GPU": self.store.held is None,
        }
        return next((cause for cause, holds in causes.items() if holds), None)

    def _make_optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        rate, decay = settings.lr if self._rate is None else self._rate, settings.weight_decay
        # On MPS, fused kernels ignore fp16's loss scale and its skipped steps (pytorch pull request 186360).
        fused = self.device.type == "cuda" or not self.scaler.is_enabled()
        if settings.optimizer == "sgd":
            sgd = torch.optim.SGD(
                self._weights, rate, settings.momentum, weight_decay=decay, nesterov=settings.nesterov, fused=fused
            )
            # Fused SGD would leave these uninitialized if fp16's loss scaling skipped the first step.
            for weight in self._weights if settings.momentum else ():
                sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            return sgd
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(self._weights, rate, weight_decay=decay, capturable=self._rate is not None, fused=fused)

    def _batches(self, seed: int, first: int, size: int, share: slice = np.s_[:]) -> Iterator[Fetched]:
        count = len(self.store) * max(1, len(self.settings.filters))
        return self.store.fetch(self._sample(seed, step, size, count)[share] for step in range(first, 1 << 62))

    def _rows_drawn(self) -> np.ndarray:
        settings, drawn = self.settings, np.zeros(len(self.store), bool)
        for step in range(settings.length):
            drawn[self._sample(settings.seed, step, settings.batch_size, len(drawn))] = True
            if step % 100 == 0 and drawn.all():
                break
        return np.flatnonzero(drawn)

    def _fit_head(self, batches: Iterable[Fetched], count: int, emphasis: Tensor | float = 1.0) -> Tensor:
        """On views like those of the steps, so that it starts blind to what they change. All processes fit the same."""
        objective = self.objective

        def views() -> Iterator[tuple[Tensor, Tensor]]:
            with progress("Fitting the head", count, "batch", hidden=not self.ranks.leads) as bar:
                for pixels, labels, indices in islice(batches, count):
                    with autocast(self.device, "fp32"):
                        inputs, context = objective.staged(pixels, indices, Draws(len(pixels), self.device))
                        inputs = objective.recipe.augment(inputs, context)
                    yield inputs, labels
                    bar.update()

        with seeded(derive_seed(self.settings.seed, "head"), self.device):
            loss = fit_head(self.classifier.eval(), views(), self.settings.precision, emphasis)
        self.ranks.copy_from_leader(weight.data for weight in self.classifier.head.parameters())
        return loss

    def _fit_head_alone(self) -> Tensor:
        """Each image once. Where cells would be drawn evenly, they weigh the same instead."""
        head, cells, copies = self.classifier.head, self.objective.cells, max(1, len(self.settings.filters))
        rows, most = np.arange(len(self.store) * copies), _MAX_HEAD_VALUES // sum(head.weight.flatten(1).shape)
        require(len(rows) <= most, f"With this model, head fits at most {most:,} images, found {len(rows):,}.")
        if len(self.store.truth.unique()) == self.classifier.outputs:  # or the classes without images would be lost
            for weight in head.parameters():
                nn.init.zeros_(weight)
        even = torch.tensor(np.tile(cells.sizes.mean() / cells.sizes[cells.of_image], copies), dtype=torch.float32)
        parts = np.array_split(rows, math.ceil(len(rows) / self.settings.batch_size))
        emphasis = even.to(self.device) if self.objective.recipe.samples_evenly else 1.0
        return self._fit_head(self.store.fetch(parts), len(parts), emphasis)

    def _plain_batches(self, purpose: str, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Unaugmented inputs with their labels, the same in every process."""
        for pixels, labels, indices in self._batches(derive_seed(self.settings.seed, purpose), 0, size):
            yield self.objective.inputs(pixels, indices), labels

    def _enter_training_mode(self) -> None:
        self.objective.train()
        for name in self.frozen:
            self.classifier.network.get_submodule(name).eval()

    def advance(self) -> None:
        """Take a step. All of its randomness derives from the seed and the step's number."""
        settings, step, guidance = self.settings, self.step, self.objective.guidance
        if settings.fit_head and self.objective.recipe.head_only:
            self.losses[0], self.step = self._fit_head_alone(), 1
            return
        if self._feed is None:
            if step == 0 and settings.fit_head:
                batches = self._batches(derive_seed(settings.seed, "head"), 0, settings.batch_size)
                self._fit_head(batches, settings.head_steps(len(self.store)))
            if guidance is not None and guidance.distills:
                guidance.consult_teacher(self._rows_drawn())
            share = np.s_[self.ranks.rank :: self.ranks.world]
            self._feed = self._batches(settings.seed, step, settings.batch_size, share)
            if guidance is not None:
                self._feed = guidance.mixed(self._feed, step, settings, self.ranks)
            self._enter_training_mode()
        for part in self._with_rounds:
            if part.is_due(step):
                self.ranks.copy_from_leader(self.classifier.buffers())
                plain = self._plain_batches(f"round {step}", settings.batch_size)
                with seeded(derive_seed(settings.seed, "round", step), self.device):
                    part.run_round(step, self.classifier.eval(), plain)
                self._enter_training_mode()
        batch = next(self._feed)
        self.objective.generator.manual_seed(derive_seed(settings.seed, step))
        seed_globally(self.device, derive_seed(settings.seed, step, self.ranks.rank))  # for dropout
        rate = settings.rate(step)
        self.optimizer.param_groups[0]["lr"] = rate if self._rate is None else self._rate.fill_(rate)
        if self.average is not None:
            self._blend.fill_(1 / max(1, min(1 + step / 10, settings.average * settings.length)))
        self.losses[step] = self.update(*batch)
        self.step += 1
        if self.device.type == "cpu" and self.step % _SWEEP_EVERY == 0:
            self._drop_faded_momentum()

    def _drop_faded_momentum(self) -> None:
        """A dead unit's momentum decays into subnormal numbers and stays there. Intel CPUs are slow on those."""
        for state in self.optimizer.state.values():
            if (momentum := state.get("exp_avg", state.get("momentum_buffer"))) is not None:
                momentum.masked_fill_(momentum.abs() < _FADED, 0)

    def _update(self, pixels: Tensor, labels: Tensor, indices: Tensor) -> Tensor:
        self.optimizer.zero_grad()
        loss: Tensor = self._forward(pixels, labels, indices)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.average is not None:
            averaged = self._blended(self.average)
            torch._foreach_lerp_(averaged, self._blended(self.classifier), [self._blend] * len(averaged))
        return loss.detach()

    def _blended(self, model: Classifier) -> list[Tensor]:
        return list(compress(_floats(model), self._is_finite))

    def released(self, model: Classifier) -> Classifier:
        """With our frozen weights free again, or a later run would take them for ones that the user froze."""
        for name in self._kept:
            model.network.get_parameter(name).requires_grad = True
        return model

    def snapshot(self) -> Classifier:
        """The model as it would be delivered now. Training goes on untouched."""
        model = self.released(deepcopy(self.average or self.classifier).eval())
        model.zero_grad()
        self.ranks.copy_from_leader(model.buffers())  # each process keeps BatchNorm statistics of its own
        if self._start is not None:
            torch._foreach_lerp_(self._blended(model), self._start, self.settings.keep_start)
        if self.settings.recalibrate:
            size = max(32, self.settings.batch_size // self.ranks.world)
            count = math.ceil(min(len(self.store), _RECALIBRATION_IMAGES) / size)
            batches = islice(self._plain_batches("recalibration", size), count)
            recalibrate(model, self.frozen, (inputs for inputs, _ in batches))
        return model

    def _parts(self) -> dict[str, Any]:
        parts = {"objective": self.objective, "optimizer": self.optimizer, "scaler": self.scaler}
        return parts if self.average is None else parts | {"average": self.average}

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        return parts | {"losses": self.losses[: self.step].clone()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # How the optimizer runs depends on this device, not on the one that wrote the checkpoint.
        state["optimizer"]["param_groups"] = self.optimizer.state_dict()["param_groups"]
        for name, part in self._parts().items():
            if state[name]:
                part.load_state_dict(state[name])
        # So does the layout. A fused step pairs a weight with its momentum by their places in memory.
        for weight, moments in self.optimizer.state.items():
            moments |= {key: torch.empty_like(weight).copy_(value) for key, value in moments.items() if key != "step"}
        self.step, self._feed = len(state["losses"]), None
        self.losses[: self.step] = state["losses"]


def _backbone(classifier: Classifier) -> list[str]:
    """The names of the trainable weights outside the head."""
    require(classifier.behavior.heads, f"head needs a last linear layer, and {classifier.name} shows none.")
    network = classifier.network
    heads = {weight for name in classifier.behavior.heads for weight in network.get_submodule(name).parameters()}
    return [name for name, weight in network.named_parameters() if weight.requires_grad and weight not in heads]


def _floats(model: Classifier) -> list[Tensor]:
    tensors = (*model.network.parameters(), *model.network.buffers())
    return [tensor.data for tensor in tensors if tensor.is_floating_point()]
