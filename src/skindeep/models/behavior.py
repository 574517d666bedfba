"""What a few trial images tell about a network that we did not write."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from skindeep.core.errors import is_out_of_memory
from skindeep.core.hardware import suits_channels_last
from skindeep.models.layers import is_distilled_pair, overriding, running_order, set_layout
from skindeep.models.outputs import choose_output, scores_in


@dataclass(frozen=True)
class Behavior:
    layout: torch.memory_format = torch.contiguous_format
    output: str | None = None
    width: int = 0  # scores for each image
    gives_probabilities: bool = False
    is_softmax: bool = False  # its probabilities, or those whose logarithms it gives, sum to 1
    ends_in_sigmoids: bool = False  # several, which can be told only where the head is in sight
    independent: bool = True  # an answer is neither random nor swayed by the rest of the batch
    heads: tuple[str, ...] = ()  # the layer that gives the scores, or the two of a distilled model


def observe(
    network: nn.Module, trial: Tensor, asked: str | None, classes: int | None, is_export: bool
) -> tuple[Behavior, list[str]]:
    """`trial` holds three normalized images. Also returns a warning if several outputs could be the scores."""
    pair = trial[:2]
    layout, returned, layers = _first_run(network, pair)
    output, warnings = choose_output(returned, len(pair), asked, classes, ordered=is_export)

    def run(inputs: Tensor) -> Tensor:
        return scores_in(network(inputs.clone(memory_format=layout)), output, len(inputs)).float()

    scores = scores_in(returned, output, len(pair)).float()
    independent = torch.allclose(run(trial[::2])[0], scores[0], 1e-2, 1e-3, equal_nan=True)
    heads, extreme = _find_heads(network, layers, lambda: run(pair), scores)
    bounded, several = _in_unit_range(scores), scores.shape[1] > 1
    is_softmax = several and bool((((scores if bounded else scores.exp()).sum(1) - 1).abs() < 1e-3).all())
    # Unlike a part of a softmax, sigmoids can all be near 1 at once.
    all_at_once = several and extreme is not None and bool((extreme > 0.99).all(1).any())
    if bounded and not is_softmax:
        # Logits may lie in [0, 1] by chance, but leave it when the head, or else the input, goes to extremes.
        if extreme is None:
            far = torch.cat([pair, pair - pair.mean(), torch.ones_like(pair[:1])]) * 1e3
            extreme = run(torch.cat([far, -far]))
        bounded = not ((extreme < 0) | (extreme > 1)).any()
    sigmoids = bounded and all_at_once and not is_softmax
    return Behavior(layout, output, scores.shape[1], bounded, is_softmax, sigmoids, independent, heads), warnings


def _in_unit_range(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _first_run(network: nn.Module, inputs: Tensor) -> tuple[torch.memory_format, object, list[str]]:
    """Channels-last is faster, but breaks networks that call `view` on a feature map."""

    def run(layout: torch.memory_format) -> tuple[torch.memory_format, object, list[str]]:
        set_layout(network, layout)
        with running_order(network) as layers:
            return layout, network(inputs.clone(memory_format=layout)), layers

    if suits_channels_last(inputs.device):
        try:
            return run(torch.channels_last)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
    return run(torch.contiguous_format)


def _find_heads(
    network: nn.Module, layers: list[str], run: Callable[[], Tensor], scores: Tensor
) -> tuple[tuple[str, ...], Tensor | None]:
    """The last layer to run on which the scores depend, and the scores when that layer gives extremes."""
    for place in reversed(range(len(layers))):
        with overriding(network.get_submodule(layers[place]), _extremes):
            extreme = run()
        if not torch.equal(extreme, scores):
            last_two = tuple(layers[max(0, place - 1) : place + 1])
            return (last_two if is_distilled_pair(last_two) else last_two[-1:]), extreme
    return (), None


def _extremes(output: Tensor) -> Tensor:
    extremes = 25 * (1 + torch.rand_like(output))
    extremes[::2] *= -1
    return extremes
