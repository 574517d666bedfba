"""One step of training, and the state that it changes."""

import warnings
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from skindeep.core.errors import require
from skindeep.core.hardware import derive_seed, keep_freed_memory, seed_globally, seeded
from skindeep.learn.cuda_graph import Graphed
from skindeep.learn.methods.recipe import Recipe
from skindeep.learn.objective import Objective
from skindeep.learn.ranks import Ranks
from skindeep.learn.settings import Settings
from skindeep.learn.store import Store, batch_indices
from skindeep.models.classifier import Classifier
from skindeep.models.layers import batch_norms

_RECALIBRATION_IMAGES = 2048
# A momentum this small moves no weight, and at a decay of 0.9 cannot become subnormal before the next sweep.
_FADED, _SWEEP_EVERY = 1e-25, 100


class Trainer:
    def __init__(
        self, classifier: Classifier, recipe: Recipe, settings: Settings, store: Store, precision: str, ranks: Ranks
    ) -> None:
        require(
            settings.batch_size % ranks.world == 0,
            f"--batch-size counts the images of all processes, so it must be a multiple of {ranks.world}.",
        )
        self.classifier, self.settings, self.store, self.ranks = classifier, settings, store, ranks
        self.device, self.step = store.device, 0
        if self.device.type == "cpu":
            keep_freed_memory()
        with seeded(derive_seed(settings.seed, "methods"), self.device):
            self.objective = Objective(classifier, recipe, settings, len(store), precision, ranks)
        self._weights = [weight for weight in self.objective.parameters() if weight.requires_grad]
        require(self._weights, f"{classifier.name} has no weights to train.")
        self.average = deepcopy(classifier) if settings.average else None
        self.losses = torch.zeros(settings.length, device=self.device)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=precision == "fp16")

        # A recorded graph reads the rate and the averaging weight from tensors.
        use_graph = self._may_use_graph(precision)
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
        self._start = [tensor.clone() for tensor in _floats(classifier)] if settings.keep_start else None
        self.update: Callable[..., Tensor] = (
            Graphed(self._update, self.objective.generator) if use_graph else self._update
        )
        self._feed: Iterator[tuple[Tensor, Tensor, Tensor]] | None = None

    def _may_use_graph(self, precision: str) -> bool:
        # A graph would freeze any Python logic in the user's own `forward`, so for those it is opt-in.
        wanted = self.settings.cuda_graph
        wanted = (
            self.classifier.architecture["kind"] in ("built-in", "timm", "torchvision") if wanted is None else wanted
        )
        suits = self.ranks.world == 1 and precision != "fp16" and self.store.held is not None
        return wanted and suits and self.device.type == "cuda"

    def _make_optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        rate = settings.lr if self._rate is None else self._rate
        options: dict[str, Any] = {"lr": rate, "weight_decay": settings.weight_decay, "fused": True}
        if settings.optimizer == "sgd":
            sgd = torch.optim.SGD(self._weights, momentum=settings.momentum, nesterov=settings.nesterov, **options)
            # Fused SGD would leave these uninitialized if fp16's loss scaling skipped the first step.
            for weight in self._weights if settings.momentum else ():
                sgd.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            return sgd
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        return kind(self._weights, capturable=self._rate is not None, **options)

    def _batches(self, seed: int, first: int, size: int, share: slice) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        count = len(self.store) * max(1, len(self.settings.filters))
        return self.store.fetch(batch_indices(seed, step, size, count)[share] for step in range(first, 1 << 62))

    def _plain_batches(self, purpose: str, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Unaugmented inputs with their labels, the same in every process."""
        for pixels, labels, indices in self._batches(derive_seed(self.settings.seed, purpose), 0, size, np.s_[:]):
            yield self.objective.inputs(pixels, indices), labels

    def advance(self) -> None:
        """Take a step. All of its randomness derives from the seed and the step's number."""
        settings, step = self.settings, self.step
        if self._feed is None:
            self._feed = self._batches(
                settings.seed, step, settings.batch_size, np.s_[self.ranks.rank :: self.ranks.world]
            )
            self.objective.train()
        for method in self.objective.recipe.methods:
            if method.is_due(step):
                self.ranks.copy_from_leader(self.classifier.buffers())
                with seeded(derive_seed(settings.seed, "round", step), self.device):
                    method.run_round(
                        step, self.classifier.eval(), self._plain_batches(f"round {step}", settings.batch_size)
                    )
                self.classifier.train()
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
            averaged, current = (_floats(model) for model in (self.average, self.classifier))
            changes = torch._foreach_sub(current, averaged)
            torch._foreach_mul_(changes, self._blend)
            torch._foreach_add_(averaged, changes)
        return loss.detach()

    def snapshot(self) -> Classifier:
        """The model as it would be delivered now. Training goes on untouched."""
        model = deepcopy(self.average or self.classifier).eval()
        model.zero_grad()
        self.ranks.copy_from_leader(model.buffers())  # each process keeps BatchNorm statistics of its own
        if self._start is not None:
            torch._foreach_lerp_(_floats(model), self._start, self.settings.keep_start)
        norms = batch_norms(model) if self.settings.recalibrate else []
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.reset_running_stats()
            norm.train().momentum = None
        size = max(32, self.settings.batch_size // self.ranks.world)
        batches = -(-min(len(self.store), _RECALIBRATION_IMAGES) // size) if norms else 0
        with torch.no_grad():
            for inputs, _ in islice(self._plain_batches("recalibration", size), batches):
                model.logits(inputs)
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.eval().momentum = momentum
        return model

    def _parts(self) -> dict[str, Any]:
        parts = {
            "objective": self.objective,
            "optimizer": self.optimizer,
            "scaler": self.scaler,
            "average": self.average,
        }
        return {name: part for name, part in parts.items() if part is not None}

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "losses": self.losses[: self.step].clone()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        # How the optimizer runs depends on this device, not on the one that wrote the checkpoint.
        state["optimizer"]["param_groups"] = self.optimizer.state_dict()["param_groups"]
        for name, part in self._parts().items():
            if state[name]:
                part.load_state_dict(state[name])
        self.step, self._feed = len(state["losses"]), None
        self.losses[: self.step] = state["losses"]


def _floats(model: Classifier) -> list[Tensor]:
    return [
        tensor.data for tensor in (*model.network.parameters(), *model.network.buffers()) if tensor.is_floating_point()
    ]
