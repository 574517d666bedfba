"""A network's embedding and, from a vision transformer with a class token, its patch tokens and attention."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from skindeep.models.classifier import Classifier
from skindeep.models.transformers_names import is_from_transformers


class Features(NamedTuple):
    """Of some images. Only a vision transformer with a class token has the last two."""

    embeddings: Tensor  # (N, D)
    patches: Tensor | None  # (N, rows, columns, D)
    attention: Tensor | None  # (N, rows, columns): that of the class token in the last layer


def features_of(classifier: Classifier, images: Tensor) -> Features:
    with _Watch() as watch:
        embeddings, tokens = _embeddings_and_tokens(classifier, images)
    tokens = watch.normalized if tokens is None else tokens
    has_class_token = all(getattr(part, "cls_token", True) is not None for part in classifier.network.modules())
    if not has_class_token or tokens is None or tokens.ndim != 3 or watch.attend is None:
        return Features(embeddings, None, None)
    attention, count = watch.attend(), tokens.shape[1]
    grid = watch.grid or (math.isqrt(count),) * 2
    prefix = count - math.prod(grid)  # the class token, and any registers
    if attention.shape != tokens.shape[:2] or not 0 < prefix < count / 2:
        return Features(embeddings, None, None)
    return Features(embeddings, tokens[:, prefix:].unflatten(1, grid), attention[:, prefix:].unflatten(1, grid))


def _embeddings_and_tokens(classifier: Classifier, images: Tensor) -> tuple[Tensor, Tensor | None]:
    """The tokens are None where no library that we know built the network."""
    network: Any = classifier.network
    if hasattr(network, "num_prefix_tokens") and hasattr(network, "forward_head"):  # timm
        inputs = classifier.normalize(images)
        tokens = network.forward_features(inputs.flip(1) if classifier.preprocess.bgr else inputs)
        return network.forward_head(tokens, pre_logits=True).float(), tokens
    if (encoder := next(filter(_is_encoder, list(network.modules())[1:]), None)) is None:
        return classifier.pooled(classifier.features(images)[0]), None
    outputs: list[Any] = []
    with encoder.register_forward_hook(lambda _, __, output: outputs.append(output)):
        embeddings = classifier.pooled(classifier.features(images)[0])
    return embeddings, outputs[-1] if isinstance(outputs[-1], Tensor) else outputs[-1][0]


def _is_encoder(part: nn.Module) -> bool:
    """torchvision's gives its tokens, and transformers' gives them first, as `last_hidden_state`."""
    is_torchvisions = (type(part).__module__, type(part).__name__) == (
        "torchvision.models.vision_transformer",
        "Encoder",
    )
    return is_torchvisions or (is_from_transformers(part) and hasattr(part, "embeddings"))


class _Watch(TorchFunctionMode):
    """No library returns the attention of its fused kernels, so this keeps the arguments of the last one."""

    attend: Callable[[], Tensor] | None = None  # gives the first token's attention, (N, tokens)
    grid: tuple[int, ...] = ()  # of the convolution that cuts the patches
    normalized: Tensor | None = None  # the last tokens out of a LayerNorm, for a network of the user's own
    _width = 0

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func is F.conv2d and self.attend is None:
            self.grid = tuple(result.shape[2:])
        elif func is F.scaled_dot_product_attention and result.ndim == 4 and result.shape[2] > 1:
            self.attend, self._width = partial(_attention, *args, **kwargs), result.shape[1] * result.shape[3]
        elif func is F.multi_head_attention_forward and len(result[0]) > 1:
            again = partial(func, *args, **kwargs | {"need_weights": True, "average_attn_weights": True})
            self.attend, self._width = lambda: again()[1][:, 0].float(), result[0].shape[-1]
        elif func is F.layer_norm and result.ndim == 3 and result.shape[1] > 1 and result.shape[2] == self._width:
            self.normalized = result
        return result


def _attention(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, *_: object, **options: Any
) -> Tensor:
    key = key.repeat_interleave(query.shape[1] // key.shape[1], 1)
    scores = (query[:, :, :1].float() * key.float()).sum(3) * (options.get("scale") or key.shape[3] ** -0.5)
    if attn_mask is not None:  # such as BEiT's relative positions
        row = attn_mask[..., 0, :]
        scores = scores + (row if row.is_floating_point() else row.float().log())
    return scores.softmax(2).mean(1)
