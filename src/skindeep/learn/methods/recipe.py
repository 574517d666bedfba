"""Methods joined by `+`: each view passes through them from left to right."""

from dataclasses import astuple, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from skindeep.core.errors import require
from skindeep.learn.methods.base import Context, Defaults, Loss, Method, Views
from skindeep.learn.methods.fictitious import Fictitious
from skindeep.transforms.base import Draws
from skindeep.transforms.consistency import consistency_loss

_MAX_METHODS = 32


class Recipe:
    def __init__(self, methods: list[Method]) -> None:
        require(len(methods) <= _MAX_METHODS, f"At most {_MAX_METHODS} methods may be joined, found {len(methods):,}.")
        self.methods = methods
        self.views = Views(*map(max, zip(*(astuple(method.views()) for method in methods), strict=True)))
        self.perturbs = frozenset().union(*(method.perturbs() for method in methods))
        self.defaults = Defaults()
        for method in methods:
            self.defaults |= method.defaults()
        self.samples_evenly = any(method.samples_evenly for method in methods)
        self._weighing = [method for method in methods if method.needs_groups]
        self.needs_groups = bool(self._weighing)
        self.first_round = min((method.every for method in methods if isinstance(method, Fictitious)), default=None)
        require(len(self._weighing) <= 1, "Name group-dro only once.")
        require(
            not (self.needs_groups and self.first_round),
            "group-dro cannot join gud or m-ada, whose made-up images belong to no group. Use balanced with them.",
        )
        self.has_own_optimizer = any(method.has_own_optimizer for method in methods)
        self.careful_if_pretrained = any(method.careful_if_pretrained for method in methods)
        self.needs_masks = any(method.needs_masks() for method in methods)
        self.suits_graph = all(method.suits_graph for method in methods)
        self._per_image = all(method.per_image for method in methods)

    def careful(self) -> "Recipe":
        return Recipe([method.careful() for method in self.methods])

    def sparing(self, original: Tensor, changed: Tensor, draws: Draws) -> Tensor:
        for method in self.methods:
            changed = method.sparing(original, changed, draws)
        return changed

    def restage(self, inputs: Tensor, context: Context) -> Tensor:
        for method in self.methods:
            inputs = method.restage(inputs, context)
        return inputs

    def augment(self, inputs: Tensor, context: Context) -> Tensor:
        for method in self.methods:
            inputs = method.augment(inputs, context)
        return inputs

    def make_views(self, inputs: Tensor, context: Context) -> Tensor:
        """All views as one batch, the first view's images first."""
        views = self.views
        if views.count > 1 and not (views.chained or views.with_original) and self._per_image:
            draws = replace(context.draws, count=views.count * len(inputs))
            return self.augment(torch.cat([inputs] * views.count), context._replace(draws=draws))
        made = [inputs if views.with_original else self.augment(inputs, context)]
        made += [self.augment(made[0] if views.chained else inputs, context) for _ in range(views.count - 1)]
        return (
            made[0]
            if len(made) == 1
            else torch.cat([view.contiguous(memory_format=context.classifier.layout) for view in made])
        )

    def loss(self, inputs: Tensor, labels: Tensor, context: Context) -> Tensor:
        loss: Loss = partial(self._task_loss, context)
        for method in self.methods:
            inputs, labels = method.substitute(inputs, labels, context)
            loss = _wrapped(method, loss, context)
        return loss(inputs, labels)

    def _task_loss(
        self, context: Context, inputs: Tensor, labels: Tensor, weights: dict[str, Tensor] | None = None
    ) -> Tensor:
        views, batch = self.views, self.make_views(inputs, context)
        with context.autocast:
            logits = context.classifier.logits(batch, weights)
        by_view = logits.unflatten(0, (views.count, -1))
        supervised = views.count if views.supervise_all else 1
        scores = by_view[:supervised].flatten(0, 1)
        targets = labels.repeat(supervised) if context.targets is None else context.targets.repeat(supervised, 1)
        if self._weighing:
            losses = cross_entropy(scores, targets, reduction="none").view(supervised, -1).mean(0)
            loss = (losses * self._weighing[0].image_weights(losses.detach(), context)).mean()
        else:
            loss = cross_entropy(scores, targets)
        return loss + views.consistency * consistency_loss(by_view) if views.consistency else loss


def _wrapped(method: Method, inner: Loss, context: Context) -> Loss:
    def loss(inputs: Tensor, labels: Tensor, weights: dict[str, Tensor] | None = None) -> Tensor:
        return method.loss(partial(inner, weights=weights), inputs, labels, context)

    return loss
