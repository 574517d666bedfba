"""Methods joined by `+`: each view passes through them from left to right."""

from collections.abc import Callable
from dataclasses import astuple, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from skindeep.core.errors import require
from skindeep.learn.methods.adversarial import AdversarialMethod
from skindeep.learn.methods.base import Context, Defaults, InnerLoss, Method, Views
from skindeep.learn.methods.group_dro import GroupDro
from skindeep.learn.methods.gud import Gud
from skindeep.learn.methods.plain import HeadOnly
from skindeep.learn.methods.skindeep import CarefulSkindeep, Skindeep
from skindeep.learn.small_maps import quick_convolutions
from skindeep.transforms.consistency import consistency_loss

_MAX_METHODS = 32


class Recipe:
    def __init__(self, methods: list[Method]) -> None:
        require(len(methods) <= _MAX_METHODS, f"At most {_MAX_METHODS} methods may be joined, found {len(methods):,}.")
        self.methods = methods
        self.views = Views(*map(max, zip(*(astuple(method.views) for method in methods), strict=True)))
        self.perturbs = frozenset().union(*(method.perturbs() for method in methods))
        self.defaults = Defaults()
        for method in methods:
            self.defaults |= method.defaults
        self.samples_evenly = any(method.samples_evenly for method in methods)
        self.needs_masks = any("objects" in method.regions for method in methods)
        self.needs_marks = any("marks" in method.regions for method in methods)
        self.suits_graph = all(method.suits_graph for method in methods)
        self.careful_if_pretrained = any(isinstance(method, Skindeep) for method in methods)
        self.head_only = any(isinstance(method, HeadOnly) for method in methods)
        self.with_rounds = [method for method in methods if isinstance(method, AdversarialMethod)]
        self.first_round = min((method.every for method in self.with_rounds), default=None)
        self._dro = [method for method in methods if isinstance(method, GroupDro)]
        self.needs_groups = bool(self._dro)
        require(len(self._dro) <= 1, "Name group-dro only once.")
        require(
            not (self._dro and self.first_round),
            "group-dro cannot join gud or m-ada, whose adversarial examples belong to no group. Use balanced.",
        )
        has_own_loss = self._dro or any(type(method).loss is not Method.loss for method in methods)
        require(not (self.head_only and has_own_loss), "head joins only augmentations and balanced.")

    def careful(self) -> "Recipe":
        """Its form under the setting `careful`."""
        return Recipe([CarefulSkindeep(m.warp) if isinstance(m, Skindeep) else m for m in self.methods])

    def stage(self, inputs: Tensor, move: Callable[[Tensor], Tensor], context: Context) -> Tensor:
        for method in reversed(self.methods):
            move = partial(method.stage, move=move, context=context)
        return move(inputs)

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        for method in self.methods:
            inputs = method.augment(inputs, context)
        return inputs

    def make_views(self, inputs: Tensor, context: Context) -> Tensor:
        """All views as one batch, the first view's images first."""
        views = self.views
        if views.count > 1 and not (views.chained or views.with_original or views.shared_draws):
            draws = replace(context.draws, count=views.count * len(inputs))
            return self.augment(torch.cat([inputs] * views.count), context._replace(draws=draws))
        made = [inputs if views.with_original else self.augment(inputs, context)]
        made += [self.augment(made[0] if views.chained else inputs, context) for _ in range(views.count - 1)]
        if len(made) == 1:
            return made[0]
        return torch.cat([view.contiguous(memory_format=context.classifier.layout) for view in made])

    def loss(self, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        loss: InnerLoss = self._task_loss
        # GUD replaces images and labels, so it goes outermost, where every other loss sees the new ones.
        for method in sorted(self.methods, key=lambda method: isinstance(method, Gud)):
            loss = partial(method.loss, loss)
        return loss(inputs, labels, context)

    def _task_loss(self, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        views, batch = self.views, self.make_views(inputs, context)
        with context.autocast, quick_convolutions(batch.device):
            logits = context.classifier.logits(batch, context.weights)
        by_view = logits.unflatten(0, (views.count, -1))
        supervised = views.count if views.supervise_all else 1
        scores = by_view[:supervised].flatten(0, 1)
        targets = labels.repeat(supervised) if context.targets is None else context.targets.repeat(supervised, 1)
        if self._dro:
            losses = cross_entropy(scores, targets, reduction="none").view(supervised, -1).mean(0)
            loss = (losses * self._dro[0].image_weights(losses.detach(), context)).mean()
        else:
            loss = cross_entropy(scores, targets)
        return loss + views.consistency * consistency_loss(by_view) if views.consistency else loss
